// Plays one episode of a served environment, in JSON frames, with nothing but a WebSocket.
// docs/protocol.md defines the messages. Node 20 needs --experimental-websocket:
//
//   fehu serve gym:CartPole-v1
//   node --experimental-websocket examples/remote_client.mjs 'THE_URL_THAT_IT_PRINTS'

const socket = new WebSocket(process.argv[2], "fehu.v1");

// JSON.parse would round an integer past 2**53, so each becomes a string of hex first. The server
// takes such a string wherever an integer is due.
function parseExactly(text) {
  const stringOrNumber = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/g;
  const spell = (token) => {
    if (!/^-?\d+$/.test(token) || Number.isSafeInteger(Number(token))) return token;
    return `"${BigInt(token).toString(16).replace(/^-?/, "$&0x")}"`;
  };
  return JSON.parse(text.replace(stringOrNumber, spell));
}

// The server sends a hello, and then one answer to each request.
function answer() {
  return new Promise((resolve, reject) => {
    socket.onmessage = (event) => resolve(parseExactly(event.data));
    socket.onclose = (event) => reject(new Error(`closed with ${event.code} ${event.reason}`));
    socket.onerror = () => reject(new Error("the connection failed: is the URL whole?"));
  });
}

function request(message) {
  socket.send(JSON.stringify(message));
  return answer();
}

function orThrow(message) {
  if (message.type === "error") throw new Error(`${message.reason}\n${message.traceback}`);
  return message;
}

const hello = orThrow(await answer());
const { kind, n, start = 0, labels } = hello.specs.action_space;
if (kind !== "Discrete") throw new Error(`this client plays a Discrete, not a ${kind}`);
// Plain data goes by name, where there is one.
const actions = labels ?? Array.from({ length: n }, (_, index) => start + index);

let { observation } = orThrow(await request({ type: "reset", seed: 0 }));

// A bad action is refused, and the episode stays as it was.
const refusal = await request({ type: "step", action: "no such action" });
console.error(`${refusal.kind}: ${refusal.reason}`);

let steps = 0;
let total = 0;
for (let ended = false; !ended && steps < 1000; steps++) {
  const step = orThrow(await request({ type: "step", action: actions[steps % n] }));
  observation = step.observation;
  total += step.reward;
  ended = step.terminated || step.truncated;
}
orThrow(await request({ type: "close" }));
console.log(JSON.stringify({ steps, total, observation }));

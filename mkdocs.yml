site_name: fehu_py
site_dir: build/docs
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another host.
nav:
  - tutorial.md
  - Spaces: [annotations.md, spaces.md, transforms.md, plain-data.md, wire-format.md]
  - Environments: [environments.md, wrappers.md, agents.md, language-models.md, testing.md, command-line.md]
  - Many at once: [vector.md, training.md]
  - Elsewhere and later: [remote.md, protocol.md, episodes.md, episode-files.md]
  - Coming from: [from-gymnasium.md, from-fehu.md]
  - Reference: [api.md, architecture.md, performance.md]
plugins:
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_signature_annotations: true
            merge_init_into_class: true
            inherited_members: false
            filters: ["!^_", "^_(reset|step|render|close|observe|to_base|from_base)$"]
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}

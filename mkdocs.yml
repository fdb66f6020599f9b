site_name: fehu_py
site_dir: build/docs
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another host.
nav:
  - Guides:
      [tutorial.md, training.md, language-models.md, agents.md, episodes.md, remote.md, from-gymnasium.md]
  - Spaces: [annotations.md, spaces.md, transforms.md, plain-data.md]
  - Environments: [environments.md, wrappers.md, vector.md, testing.md, command-line.md]
  - Formats: [wire-format.md, episode-files.md, protocol.md]
  - api.md
  - The project: [architecture.md, performance.md, from-fehu.md]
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

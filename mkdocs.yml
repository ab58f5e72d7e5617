site_name: autoprotocol
site_description: Learn CEST and MT fingerprinting schedules, export them, and turn the images into maps
use_directory_urls: false # so that the pages open from disk, without a server
hooks: [docs/hooks.py]
exclude_docs: hooks.py
watch: [autoprotocol, README.md, CHANGELOG.md]
extra_css: [site.css]

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Glossary: glossary.md
  - Designing a scan:
      - Scenario: scenario.md
      - Tissue: tissue.md
      - Protocols: protocols.md
      - Scenario keys: keys.md
      - Optimization: optimization.md
      - Evaluating a design: analysis.md
      - Scanner files: scanners.md
      - Python: python.md
  - Mapping a scan:
      - Reconstruction: reconstruction.md
      - Denoising: denoising.md
      - DCE: dce.md
  - Reference:
      - Commands: commands.md
      - API reference: api.md
      - Physics: physics.md
      - Tables: tables.md
      - Cores, GPUs and clusters: computing.md
      - Benchmarks: benchmarks.md
  - Development:
      - Architecture: architecture.md
      - Changelog: changelog.md

theme:
  name: material
  font: false # the theme would load its fonts from the web
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_section_style: list
            filters: ["!^_", "!^model_config$"]
            heading_level: 3
            line_length: 76
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            show_symbol_type_heading: true

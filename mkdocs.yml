site_name: shieldcast
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # Web fonts would need a network.
  features: [navigation.sections, navigation.footer]

extra:
  generator: false
  # The offline plugin fetches one from a CDN, unless a file of this name is listed.
  polyfills: [theme/iframe-worker.js]

extra_css: [theme/manual.css]
hooks: [docs/theme/reference.py]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            show_if_no_docstring: true
            members_order: source
            filters: ["!^_"]

nav:
  - Start:
      - Overview: index.md
      - install.md
      - first-drive.md
  - Bring in data:
      - importing.md
      - surveys-and-ground.md
      - alignment.md
      - doubts.md
  - Forecast and advise:
      - attitude.md
      - uplift.md
      - uplift-advice.md
      - steering.md
      - fleet.md
  - Work on site:
      - live.md
      - sources.md
      - screens.md
      - languages.md
  - Research:
      - python.md
      - research.md
      - networks.md
      - cluster.md
      - methods.md
      - benchmarks.md
  - Reference:
      - channels.md
      - settings.md
      - formats.md
      - sensing.md
      - alarms.md
      - drive.md
      - http.md
      - simulator.md
      - api.md
      - architecture.md

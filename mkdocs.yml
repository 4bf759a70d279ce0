# The docs site, which Zensical builds: make docs
site_name: skysift
site_dir: build/site
use_directory_urls: false # So that the site works from a folder.

theme:
  font: false # Its fonts would come from another host.
  features: [navigation.sections, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            separate_signature: true
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list

nav:
  - Home: index.md
  - quickstart.md
  - Guides:
      - A satellite scene: guides/satellite-scene.md
      - A drone survey: guides/drone-survey.md
      - A video: guides/video.md
      - Your own class: guides/own-class.md
      - Your own model: guides/own-model.md
      - guides/commercial-use.md
      - The papers: guides/papers.md
  - Reference:
      - scanning.md
      - imagery.md
      - resolution.md
      - gates.md
      - counting.md
      - video.md
      - long-scans.md
      - outputs.md
      - report.md
      - review.md
      - teaching.md
      - datasets.md
      - training.md
      - models.md
      - other-models.md
      - scoring.md
      - gpu.md
      - python.md
  - Measurements:
      - performance.md
      - Model card: model-card.md
      - claims.md
  - Development:
      - architecture.md
      - extending.md

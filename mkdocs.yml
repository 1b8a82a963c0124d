site_name: vpjax
site_description: Voice anonymization in JAX
use_directory_urls: false # so that site/index.html opens without a server
hooks: [tools/mkdocs_hooks.py] # makes every path below relative to the repository's root
watch: [README.md, CONTRIBUTING.md, CHANGELOG.md, vpjax]

theme:
  name: material
  font: false # the default fonts load from another host
  features: [content.code.copy, navigation.footer, navigation.sections]

extra_css: [docs/site.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - tables
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}} # the same anchors as on GitHub

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_section_style: list
            filters: ["!^_", "^__call__$"]
            heading_level: 3
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

not_in_nav: /source/

nav:
  - Home: README.md
  - Tutorial: docs/tutorial.md
  - Publishing an interview: docs/interview.md
  - Anonymizing:
      - Usage: docs/usage.md
      - Audio formats: docs/audio.md
      - Diarization: docs/diarization.md
      - Names and numbers: docs/redaction.md
      - Kaldi directories: docs/kaldi.md
      - Batch jobs: docs/batch.md
      - Reviewing transcripts: docs/review.md
      - Privacy: docs/privacy.md
      - Systems: docs/systems.md
  - Evaluating:
      - Evaluation: docs/evaluation.md
      - Metrics: docs/metrics.md
  - Training:
      - Preparing data: docs/data.md
      - Training: docs/training.md
      - Clusters: docs/clusters.md
      - Fine-tuning: docs/finetuning.md
  - Extending:
      - Your own components: docs/extending.md
      - Networks as functions: docs/networks.md
      - Shipped models: docs/models.md
      - Synthesis: docs/synthesis.md
  - Measurements:
      - Reproducing the papers: docs/reproducing.md
      - Results: docs/results.md
      - Speed: docs/speed.md
  - Reference:
      - Python API: docs/reference/api.md
      - Commands: docs/reference/commands.md
      - Configs: docs/reference/configs.md
      - Architecture: docs/architecture.md
      - Stored formats: docs/formats.md
      - Glossary: docs/glossary.md
      - Papers: docs/papers.md
      - Licences: docs/licences.md
  - Project:
      - Contributing: CONTRIBUTING.md
      - Changelog: CHANGELOG.md

site_name: algofit
site_description: Fit an algorithm to your instances, with a certificate for the next ones.
strict: true
use_directory_urls: false  # so that the site also opens from disk
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
hooks: [docs/reference.py]
exclude_docs: |
  *.py
  __pycache__/
watch: [README.md, src]

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from the network
  navigation_depth: 2
extra_css: [style.css]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}  # types are in the signatures, and **options vary
            extensions: [docs/reference.py]
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false

# docs/reference.py makes index.md, reference/ and style.css while the site is built.
nav:
  - Home: index.md
  - Tutorials:
      - solvers.md
      - own-code.md
      - alignment.md
      - clustering.md
      - exact.md
      - plugins.md
  - How-to guides:
      - branching.md
      - selection.md
      - portfolios.md
      - online.md
      - privacy.md
      - cluster.md
      - families.md
      - max-cut.md
      - trees.md
      - heuristics.md
      - executor.md
      - extending.md
  - Reference:
      - commands.md
      - reference/flags.md
      - reference/families.md
      - reference/python.md
      - reference/protocols.md
      - inputs.md
      - spaces.md
      - functions.md
      - resuming.md
      - fits.md
      - glossary.md
  - Discussion:
      - certificate.md
      - searches.md
      - benchmarks.md
      - architecture.md

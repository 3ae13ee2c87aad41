format: jb-book
root: book/intro
parts:
  - caption: Foundations
    chapters:
      - file: book/episodes
      - file: book/protonet
      - file: book/baselines
  - caption: Five papers
    chapters:
      - file: book/wpnet
      - file: book/fan
      - file: book/mcp
      - file: book/mmbogec
      - file: book/cmtl
  - caption: In practice
    chapters:
      - file: book/verdicts
      - file: book/own_images
      - file: book/speed
      - file: book/extending
  - caption: Reference
    chapters:
      - file: book/glossary
      - file: book/running
      - file: book/cli
      - file: book/datasets
      - file: book/records
      - file: book/api
      - file: book/references

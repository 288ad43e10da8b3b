format: jb-book
root: book/index
parts:
  - caption: Counting
    numbered: 1
    chapters:
      - file: book/counting/twenty-questions
      - file: book/counting/complexity
      - file: book/counting/properties
      - file: book/counting/nearly-enough
  - caption: Pursuit
    numbered: 1
    chapters:
      - file: book/pursuit/information-pursuit
      - file: book/pursuit/when-to-stop
      - file: book/pursuit/models-of-answers
      - file: book/pursuit/vae-and-flow
  - caption: Measuring
    numbered: 1
    chapters:
      - file: book/measuring/testing-the-measure
      - file: book/measuring/which-is-harder
      - file: book/measuring/where-pursuit-looks
      - file: book/measuring/other-questions
      - file: book/measuring/other-measures
  - caption: Practice
    numbered: 1
    chapters:
      - file: book/practice/learning-to-ask
      - file: book/practice/priced-diagnosis
      - file: book/practice/text-and-photographs
  - caption: Statistics
    numbered: 1
    chapters:
      - file: book/statistics/minimal-sufficient
      - file: book/statistics/mass-learning
      - file: book/statistics/does-it-work
      - file: book/statistics/two-kinds-of-minimal
  - caption: Guide
    chapters:
      - file: book/guide/own-task
      - file: book/guide/batch
      - file: book/guide/extending
      - file: book/guide/benchmarks
      - file: book/guide/api
      - file: book/guide/notation
      - file: book/guide/differences
      - file: book/guide/contributing
      - file: book/guide/references

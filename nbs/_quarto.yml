project:
  type: website
  output-dir: _docs

format:
  html:
    from: markdown+lists_without_preceding_blankline-fancy_lists  # read lists as Jupyter does
    css: styles.css
    toc: true
    html-math-method: mathml  # needs no network
    code-overflow: scroll
    grid:
      body-width: 900px

website:
  title: tango_nb
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 1
    contents:
      - index.ipynb
      - section: Tutorials
        contents: tutorials/*.ipynb
      - section: Guides
        contents:
          - guides/own_table.ipynb
          - guides/reproducing.ipynb
          - guides/clusters.ipynb
          - guides/report.ipynb
          - guides/study.ipynb
          - guides/own_method.ipynb
          - guides/departures.ipynb
          - guides/defaults.ipynb
      - section: Experiments
        contents: experiments/*.ipynb
      - section: Source
        contents:
          - auto: "[0-9]*/*.ipynb"
          - auto: "/[0-9]*.ipynb"
      - reference/api.qmd
      - reference/glossary.ipynb

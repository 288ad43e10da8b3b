title: Counting Questions
author: the Counting Questions contributors
copyright: "2026"
only_build_toc_files: true
exclude_patterns:
  [".*", _build, build, checkpoints, ipbook, tests, book/records, book/runs, "**.ipynb_checkpoints"]

execute:
  # `make book` has just executed a copy of every page, several at once, which Sphinx cannot do.
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath]

html:
  favicon: book/_static/icon.svg

sphinx:
  extra_extensions: [sphinx_proof, sphinx_exercise, sphinx-mathjax-offline]
  local_extensions:
    notebook_conventions: book/_ext
  config:
    language: en
    html_static_path: [book/_static]
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_theme_options:
      navbar_persistent: [] # or a second search box takes a bar of its own
    copybutton_prompt_text: '>>> |\.\.\. '
    copybutton_prompt_is_regexp: true
    toc_object_entries_show_parents: hide
    myst_heading_anchors: 3
    nb_merge_streams: true
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    nb_ipywidgets_js: {} # the default loads scripts from other hosts

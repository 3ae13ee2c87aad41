title: Few-Shot Image Classification
author: the authors of Few-Shot Image Classification
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", _build, data, runs, tests, tools, fsl_core]

execute:
  # `make book SCALE=...` executes the chapters first, and `make test` checks them.
  execute_notebooks: "off"

parse:
  myst_enable_extensions: [dollarmath, colon_fence]

html:
  home_page_in_navbar: true

sphinx:
  extra_extensions: [sphinx.ext.autodoc, sphinx-mathjax-offline]
  local_extensions:
    publishing: book/_ext
  recursive_update: true
  config:
    autodoc_member_order: bysource
    autodoc_preserve_defaults: true
    autodoc_typehints: signature
    default_role: code
    html_css_files: [book.css]
    html_js_files: [book.js]
    html_static_path: [book/_static]
    html_theme_options:
      # Without this, the theme's menu button is dead at phone width.
      navbar_persistent: []
    myst_heading_anchors: 3
    nb_code_prompt_hide: Hide the code
    nb_code_prompt_show: Show the code
    nb_render_markdown_format: myst

title: Learning to classify in context
author: The iccl contributors
copyright: "2027, The iccl contributors"
only_build_toc_files: true
exclude_patterns: [".*", "**.ipynb", build, dist, docs, tests, course, iccl, booktools, benchmarks]

# booktools.execution runs the chapters and fills this cache before Sphinx reads them.
execute:
  execute_notebooks: cache
  timeout: 600
  stderr_output: error

parse:
  myst_enable_extensions: [amsmath, colon_fence, deflist, dollarmath, smartquotes]

html:
  extra_footer: >-
    <p>An independent companion to the papers it cites, not their authors' work.
    Text under CC BY 4.0, code under the MIT licence.</p>

latex:
  latex_engine: xelatex
  use_jupyterbook_latex: false
  latex_documents:
    targetname: book.tex

bibtex_bibfiles: [chapters/references.bib]

sphinx:
  recursive_update: true
  extra_extensions:
    - sphinx.ext.autodoc
    - sphinx.ext.napoleon
    - sphinx-mathjax-offline
    - sphinx_proof
    - sphinx_exercise
    - sphinx_reredirects
  local_extensions:
    booktools.execution: .
    booktools.site: .
    booktools.cells: .
    booktools.runnable: .
    booktools.search: .
    booktools.pdf: .
    booktools.notebooks: .
    booktools.launch: .
    booktools.assignments: .
  config:
    language: en
    redirects:  # from the address of a page that has gone
      chapters/minimiser: finds-lda.html
      chapters/inference-error: finds-lda.html
      chapters/more-classes: expansions.html
    html_use_index: false  # the search finds every name and theorem
    html_domain_indices: false
    autodoc_member_order: bysource
    autodoc_typehints: none
    napoleon_use_ivar: true
    napoleon_use_rtype: false
    bibtex_reference_style: author_year
    bibtex_default_style: plain
    mathjax3_config:  # a size that is measured would depend on which fonts had loaded
      chtml: {matchFontHeight: false, scale: 1.075}
    myst_heading_anchors: 0
    nb_merge_streams: true
    nb_render_markdown_format: myst
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
    html_context:
      default_mode: auto
    html_theme_options:
      navbar_persistent: []  # the default search button leaves the phone's menu button dead
      use_download_button: false  # it offers only Markdown, which from disk it opens and does not save
      use_fullscreen_button: false
      pygments_light_style: github-light
      pygments_dark_style: github-dark

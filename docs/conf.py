project = "mcsparse"
copyright = "the mcsparse developers"
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
myst_heading_anchors = 3
autodoc_typehints = "none"
numpydoc_show_class_members = False
html_theme = "alabaster"
html_theme_options = {"page_width": "1200px", "body_max_width": "none"}

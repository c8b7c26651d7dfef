py.install_sources(
  '__init__.py',
  'fill.py',
  'matching.py',
  'ordering.py',
  subdir: 'mcsparse/_sparse',
)

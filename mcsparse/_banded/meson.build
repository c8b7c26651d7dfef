py.install_sources(
  '__init__.py',
  'band.py',
  'driver.py',
  'factor.py',
  'lazy.py',
  'public.py',
  'shapes.py',
  subdir: 'mcsparse/_banded',
)

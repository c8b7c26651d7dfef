folder = 'mcsparse/_cpu/graph'
py.install_sources('__init__.py', subdir: folder)

foreach name : ['augment', 'color', 'levels']
  py.install_sources(name + '.pyi', subdir: folder)
  py.extension_module(name, name + '.pyx', install: true, subdir: folder)
endforeach

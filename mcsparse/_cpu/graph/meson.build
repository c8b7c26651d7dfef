folder = 'mcsparse/_cpu/graph'
foreach name : ['augment', 'color', 'levels']
  py.extension_module(name, name + '.pyx', install: true, subdir: folder)
endforeach

folder = 'mcsparse/_cpu/graph'
foreach name : ['augment', 'color', 'orderings', 'symbolic_iluk']
  py.extension_module(
    name,
    name + '.pyx',
    # Their loops are short and indirect: vectorising them only adds start-up cost.
    c_args: ['-O2', cc.get_supported_arguments('-fno-tree-vectorize')],
    install: true,
    subdir: folder,
  )
endforeach

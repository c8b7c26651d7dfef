folder = 'mcsparse/_cpu/laplacian'
foreach name : ['hierarchy']
  py.extension_module(
    name,
    name + '.pyx',
    # Rows are short and indirect: vectorising their loops only adds start-up cost.
    c_args: cc.get_supported_arguments('-fno-tree-loop-vectorize'),
    install: true,
    subdir: folder,
  )
endforeach

folder = 'mcsparse/_cpu/laplacian'
loop_args = {
  # Rows are short and indirect: vectorising their loops only adds start-up cost.
  'hierarchy': cc.get_supported_arguments('-fno-tree-loop-vectorize'),
  'sampling': [],
}
foreach name, flags : loop_args
  py.extension_module(name, name + '.pyx', c_args: flags, install: true, subdir: folder)
endforeach

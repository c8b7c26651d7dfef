folder = 'mcsparse/_cpu/krylov'
foreach name : ['packing', 'twist']
  py.extension_module(name, name + '.pyx', install: true, subdir: folder)
endforeach

loop_args = {
  # Sparse rows are short and indirect: vectorising their loops only adds start-up cost.
  'products': cc.get_supported_arguments('-fno-tree-vectorize', '-Wno-psabi'),
  # Its sums may be taken in any order. NaN and inf still propagate.
  'survey': cc.get_supported_arguments('-fassociative-math', '-fno-signed-zeros'),
  'vectors': [],
}
foreach isa, flags : isa_args
  if isa != 'avx512'  # these kernels wait for memory
    foreach name, extra : loop_args
      py.extension_module(
        name + '_' + isa,
        name + '.pyx',
        cython_args: ['--module-name', 'mcsparse._cpu.krylov.' + name + '_' + isa],
        c_args: flags + extra,
        install: true,
        subdir: folder,
      )
    endforeach
  endif
endforeach

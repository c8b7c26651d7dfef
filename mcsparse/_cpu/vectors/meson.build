folder = 'mcsparse/_cpu/vectors'

foreach name : ['components', 'dense']
  py.extension_module(name, name + '.pyx', install: true, subdir: folder)
endforeach

# Sparse rows are short and indirect: vectorising their loops only adds start-up cost.
short_rows = cc.get_supported_arguments('-fno-tree-loop-vectorize', '-Wno-psabi')
loop_args = {
  'products': short_rows,
  # Compensated sums need each operation rounded as it is written.
  'residual': short_rows + cc.get_supported_arguments('-ffp-contract=off'),
  # Its sums may be taken in any order. NaN and inf still propagate.
  'traits': cc.get_supported_arguments('-fassociative-math', '-fno-signed-zeros'),
  'updates': [],
}
foreach isa, flags : isa_args
  if isa != 'avx512'  # these kernels wait for memory
    foreach name, extra : loop_args
      py.extension_module(
        name + '_' + isa,
        name + '.pyx',
        cython_args: ['--module-name', 'mcsparse._cpu.vectors.' + name + '_' + isa],
        c_args: flags + extra,
        install: true,
        subdir: folder,
      )
    endforeach
  endif
endforeach

folder = 'mcsparse/_cpu/gauss_seidel'

foreach name : ['packing', 'slabs']
  py.extension_module(name, name + '.pyx', install: true, subdir: folder)
endforeach

foreach isa, flags : isa_args
  if isa != 'avx512'
    py.extension_module(
      'sweeps_' + isa,
      'sweeps.pyx',
      cython_args: ['--module-name', 'mcsparse._cpu.gauss_seidel.sweeps_' + isa],
      c_args: flags + short_rows,
      install: true,
      subdir: folder,
    )
  endif
endforeach

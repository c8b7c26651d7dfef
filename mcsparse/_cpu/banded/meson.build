# The recurrences are loops over constants. They are fast only when inlined and unrolled.
unrolled = ['-DCYTHON_INLINE=inline __attribute__((always_inline))']
if cc.get_id() == 'gcc'
  unrolled += ['--param=max-completely-peeled-insns=3000', '-fno-inline-functions-called-once']
endif

foreach isa, args : isa_args
  foreach precision, bytes : {'single': '4', 'double': '8'}
    name = f'job_@precision@_@isa@'
    py.extension_module(
      name,
      'job.pyx',
      c_args: args + unrolled + ['-DREAL_BYTES=' + bytes],
      cython_args: ['--module-name', 'mcsparse._cpu.banded.' + name],
      install: true,
      subdir: 'mcsparse/_cpu/banded',
    )
  endforeach
endforeach

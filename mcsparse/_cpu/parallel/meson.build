py.extension_module('team', 'team.pyx', install: true, subdir: 'mcsparse/_cpu/parallel')

sources += files(
  'firecracker.c',
  'init.c',
  'kvm_probe.c',
  'launcher.c',
  'machine.c',
  'monitor.c',
  'parts.c',
  'qemu.c',
  'vsock.c',
)

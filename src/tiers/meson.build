sources += files('relay.c', 'relay_agent.c', 'relay_answer.c', 'relay_kernel.c', 'relay_ticket.c')
sources += files('gvisor.c', 'gvisor_bundle.c', 'gvisor_memory.c', 'gvisor_start.c')
sources += files('microvm.c', 'microvm_init.c', 'microvm_monitor.c', 'microvm_parts.c', 'microvm_probe.c', 'qemu.c')
sources += files('wasm.c')

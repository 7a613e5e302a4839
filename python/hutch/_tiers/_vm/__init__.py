"""What a microVM boots from: its kernel, initramfs and read-only disks."""

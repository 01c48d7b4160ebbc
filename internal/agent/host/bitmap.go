package host

import "k8s.io/utils/cpuset"

// Systemd and libvirt take a set of CPUs as a bitmap, in which CPU 0 is the lowest bit of the first byte.

// BitmapSize returns the number of bytes that have a bit for so many CPUs.
func BitmapSize(cpus int) int { return (cpus + 7) / 8 }

// EncodeBitmap returns a bitmap of at least size bytes.
func EncodeBitmap(cpus cpuset.CPUSet, size int) []byte {
	ids := cpus.UnsortedList()
	for _, cpu := range ids {
		size = max(size, BitmapSize(cpu+1))
	}
	bits := make([]byte, size)
	for _, cpu := range ids {
		bits[cpu/8] |= 1 << (cpu % 8)
	}
	return bits
}

// DecodeBitmap returns the CPUs of a bitmap.
func DecodeBitmap(bits []byte) cpuset.CPUSet {
	var ids []int
	for cpu := range 8 * len(bits) {
		if bits[cpu/8]&(1<<(cpu%8)) != 0 {
			ids = append(ids, cpu)
		}
	}
	return cpuset.New(ids...)
}

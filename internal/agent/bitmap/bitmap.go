// Package bitmap converts sets of CPUs to and from the bytes in which systemd and libvirt
// take them. CPU 0 is the lowest bit of the first byte.
package bitmap

import "k8s.io/utils/cpuset"

// Size returns the number of bytes that have a bit for so many CPUs.
func Size(cpus int) int { return (cpus + 7) / 8 }

// Encode returns a bitmap of at least size bytes.
func Encode(cpus cpuset.CPUSet, size int) []byte {
	ids := cpus.UnsortedList()
	for _, cpu := range ids {
		size = max(size, Size(cpu+1))
	}
	bits := make([]byte, size)
	for _, cpu := range ids {
		bits[cpu/8] |= 1 << (cpu % 8)
	}
	return bits
}

// Decode returns the CPUs of a bitmap.
func Decode(bits []byte) cpuset.CPUSet {
	var ids []int
	for cpu := range 8 * len(bits) {
		if bits[cpu/8]&(1<<(cpu%8)) != 0 {
			ids = append(ids, cpu)
		}
	}
	return cpuset.New(ids...)
}

// Package kubeletcfg reads, checks and writes kubelet's configuration.
//
// Load works out what kubelet makes of its main file, drop-ins and flags. Edit
// sets keys in a file and keeps every other byte, Undo takes such an edit back,
// and Render writes a whole file. The package does no I/O.
//
// The v1beta1 type is used only to check a document. A round trip through it
// would drop the keys it does not know and add zero values.
package kubeletcfg

package kubeletcfg

// TemplateDigest is Digest without the further keys that follow from a node's layout: those that turn
// strict CPU reservation on, and those that split memory. A template has the same one before and after they are set.
func (c *Config) TemplateDigest(isStrict, splitsMemory bool) string {
	var keys []Key
	if isStrict {
		keys = append(keys, CPUManagerPolicy, StrictCPUReservation, "featureGates.CPUManagerPolicyAlphaOptions", "featureGates.CPUManagerPolicyBetaOptions")
	}
	if splitsMemory {
		keys = append(keys, SystemReservedMemory, ReservedMemory)
	}
	return digest(without(c.rest(), keys...))
}

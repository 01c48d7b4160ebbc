package kubeletcfg

import "slices"

// Differences returns the fields, sorted, in which the two configs differ. Like
// Digest, it leaves out the reservations that CPU returns.
func (c *Config) Differences(other *Config) []string {
	mine, theirs := c.rest(), other.rest()
	fields := slices.Concat(mine.keys(), theirs.keys())
	slices.Sort(fields)
	return slices.DeleteFunc(slices.Compact(fields), func(field string) bool { return mine.at(field).json() == theirs.at(field).json() })
}

package census

import (
	"encoding/xml"
	"testing"
)

func TestAGuestHasItsNameInNova(t *testing.T) {
	const text = `<domain><name>instance-00000001</name><metadata><nova:instance xmlns:nova="http://openstack.org/xmlns/libvirt/nova/1.1">
		<nova:name>db-1</nova:name><nova:flavor name="small"/>
		<nova:owner><nova:user uuid="1">someone</nova:user><nova:project uuid="2">shop</nova:project></nova:owner>
	</nova:instance></metadata></domain>`
	var d definition
	if err := xml.Unmarshal([]byte(text), &d); err != nil || d.Nova.title() != "shop/db-1" {
		t.Errorf("got %q, %v", d.Nova.title(), err)
	}
}

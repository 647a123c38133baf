package inventory_test

import "testing"

func TestTheViewOfSecretsHasThoseOfCurrentVersions(t *testing.T) {
	t.Parallel()
	const query = "SELECT workspace, address, path, rule FROM secrets ORDER BY 1, 2, 3"
	f := newCloud(t)
	kept := vm{Name: "a", ID: "vm-1", Note: "FAKE-marked", Tags: map[string]string{"DB_PASSWORD": "x"}, Marked: []string{"note", "size"}}
	f.push(staging, one(1, vm{Name: "a", ID: "vm-2"}))
	f.push(prod, state{Serial: 1, VMs: []vm{kept, {Name: "b", Note: "FAKE-marked"}}, Outputs: map[string]output{
		"pin": {"1", "string", true}, "unset": {"", "string", true},
	}}.bytes())
	ofKept := []string{"acme/prod cloud_vm.a note state", "acme/prod cloud_vm.a tags.DB_PASSWORD secret_name"}
	f.expect(query, append(ofKept, "acme/prod cloud_vm.b note copy", "acme/prod output.pin value state")...)
	f.push(prod, one(2, kept))
	f.expect(query, ofKept...)
}

func TestAFieldOfAMaskedDocumentLeavesTheIndexOnceItIsMarked(t *testing.T) {
	t.Parallel()
	f := newCloud(t)
	task := func(field string) vm {
		return vm{Name: "a", ID: "vm-1", Note: `{"field":"` + field + `","password":"x"}`}
	}
	f.push(prod, one(1, task("FAKE-marked-later")))
	f.push(prod, one(2, task("other")))
	f.await(f.indexed)
	f.expectOnDisk("FAKE-marked-later", true)
	f.push(prod, state{Serial: 3, VMs: []vm{task("other"), {Name: "b", Note: "FAKE-marked-later", Marked: []string{"note"}}}}.bytes())
	f.await(f.indexed)
	f.expectOnDisk("FAKE-marked-later", false)
}

package flow

import (
	"errors"

	"merger/internal/value"
)

// Change takes back a row, adds a row, or replaces one by the other. It is valid only during the call that receives
// it, and the receiver must not change it.
type Change struct {
	// ID identifies the row among those of its node.
	ID []byte
	// Old is the row that is taken back, or nil. It equals the row that an earlier Change has added with this id.
	Old []value.Value
	// New is the row that is added, or nil. A row without columns is empty, and not nil.
	New []value.Value
}

// Receiver takes the changes of a node. It serves one goroutine, which must call Flush after the last change.
type Receiver interface {
	Receive(*Change) error
	Flush() error
}

// receivers passes each change to several receivers.
type receivers []Receiver

// OpenAll returns one receiver that stands for a new receiver from each function.
func OpenAll(openers []func() Receiver) Receiver {
	var opened receivers
	for _, open := range openers {
		opened = append(opened, open())
	}
	if len(opened) == 1 {
		return opened[0]
	}
	return opened
}

func (r receivers) Receive(change *Change) error {
	for _, receiver := range r {
		if err := receiver.Receive(change); err != nil {
			return err
		}
	}
	return nil
}

func (r receivers) Flush() (err error) {
	for _, receiver := range r {
		err = errors.Join(err, receiver.Flush())
	}
	return err
}

// idDropper passes changes on without their ids.
type idDropper struct {
	Receiver
	output Change
}

func (d *idDropper) Receive(change *Change) error {
	d.output = Change{Old: change.Old, New: change.New}
	return d.Receiver.Receive(&d.output)
}

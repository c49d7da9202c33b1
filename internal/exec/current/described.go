package current

import (
	"bytes"
	"encoding/json"
)

// A copy holds the current rows of one source. Its description lists the layouts of those rows, and a shape says how
// the source's changes are buffered under one version of the job's plan. Most commits leave the description as it is.

// describedShapes is the description that a commit has stored for some shapes.
type describedShapes struct {
	text []byte
	// layoutNumbers has an element for each shape.
	layoutNumbers []int
}

// holds reports whether a stored description is the same one, and no shape has been added since.
func (d describedShapes) holds(stored []byte, shapes []*shape) bool {
	return stored != nil && bytes.Equal(stored, d.text) && len(shapes) == len(d.layoutNumbers)
}

// describe stores the description for the shapes of the buffered changes.
func (r *sourceRun) describe(key string, shapes []*shape) (d describedShapes, err error) {
	for _, s := range shapes {
		if err := checkKey(r.description.Key, key, r.source.Name); err != nil {
			return d, err
		}
		r.description.noteShape(s)
		r.description.Key = key
		r.description.KeyOrigin = s.key.Origin
		number, err := r.description.addLayout(s.layout)
		if err != nil {
			return d, err
		}
		d.layoutNumbers = append(d.layoutNumbers, number)
	}
	d.text, err = json.Marshal(r.description)
	r.run.States.Describe(rowsPrefix+r.source.Name, d.text)
	return d, err
}

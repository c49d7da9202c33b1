package iceberg

import (
	"slices"

	ice "github.com/apache/iceberg-go"
)

// An Iceberg manifest list gives, for each manifest, the lowest and highest value of each partition column. A missing
// bound tells readers that all values are null, so they skip the manifest under any comparison with that column.

// withEmptyBoundsKept returns a copy of a newly written manifest's description, in which a bound that is the empty
// string is an empty slice. iceberg-go gives a nil slice for such a bound, and would then write it as missing.
func withEmptyBoundsKept(m ice.ManifestFile) ice.ManifestFile {
	summaries := m.Partitions()
	for _, summary := range summaries {
		for _, bound := range []*[]byte{summary.LowerBound, summary.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return ice.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).
		SequenceNum(m.SequenceNum(), m.MinSequenceNum()).
		AddedFiles(m.AddedDataFiles()).
		AddedRows(m.AddedRows()).
		ExistingFiles(m.ExistingDataFiles()).
		ExistingRows(m.ExistingRows()).
		Partitions(summaries).
		Build()
}

// lacksBound reports whether a stored description has lost a bound that is the empty string, as earlier releases did.
func lacksBound(m ice.ManifestFile) bool {
	return slices.ContainsFunc(m.Partitions(), func(summary ice.FieldSummary) bool {
		return summary.LowerBound == nil && !summary.ContainsNull
	})
}

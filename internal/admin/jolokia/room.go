package jolokia

// These are about what each thing takes while an answer is built, with its copies in JSON.
const (
	beanBytes       = 512
	subscriberBytes = 768
	// nameBytes is a bean's name within an answer, and nameFactor is what each of its characters takes besides.
	nameBytes      = 384
	nameFactor     = 4
	attributeBytes = 160
)

// answerShare is the part of the memory setting, as a divisor, that one answer may take.
const answerShare = 8

// spend counts memory that the present answer takes, and refuses an answer that has grown too large.
func (r *registry) spend(bytes int) error {
	if r.spentBytes += int64(bytes); r.spentBytes <= r.node.MemoryBytes/answerShare {
		return nil
	}
	return badRequest("the answer would take more than %d MiB of the broker's memory: narrow the pattern, name fewer attributes, or raise memory",
		r.node.MemoryBytes/answerShare>>20)
}

// format is objectName.format for a name that goes into the answer.
func (r *registry) format(name objectName, canonical bool) (string, error) {
	text := name.format(canonical)
	return text, r.spend(nameBytes + nameFactor*len(text))
}

// appendName adds a bean to an attribute that lists beans.
func (r *registry) appendName(names []any, name objectName) ([]any, error) {
	text, err := r.format(name, true)
	return append(names, attributes{"objectName": text}), err
}

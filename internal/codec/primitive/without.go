package primitive

// Without returns an encoded map less some keys, or nil if no key is left.
func Without(encoded []byte, keys ...string) ([]byte, error) {
	const emptyMapBytes = 4
	rest, err := With(encoded, nil, keys...)
	if len(rest) <= emptyMapBytes {
		return nil, err
	}
	return rest, err
}

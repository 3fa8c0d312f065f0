package peer

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// NodeAddress is a node's name and peer address.
type NodeAddress struct {
	Name    string `json:"name"`
	Address string `json:"address"`
}

func (n NodeAddress) String() string { return n.Name + "=" + n.Address }

// MaxMembers is the most nodes that a cluster may have, learners included.
const MaxMembers = 15

// validName does not check the length: a pattern with a counted repeat would take 2 MB to compile at every start.
var validName = regexp.MustCompile(`^[\pL\pN][\pL\pN._-]*$`)

// ParseNodeAddress reads NAME=HOST:PORT.
func ParseNodeAddress(text string) (NodeAddress, error) {
	name, address, ok := strings.Cut(text, "=")
	if !ok {
		return NodeAddress{}, fmt.Errorf("%q is not NAME=HOST:PORT", text)
	}
	if name = strings.TrimSpace(name); !validName.MatchString(name) || utf8.RuneCountInString(name) > 63 {
		return NodeAddress{}, fmt.Errorf("%q cannot name a node: use up to 63 letters, digits, dots, hyphens and underscores", name)
	}
	address, err := ParseAddress(address)
	return NodeAddress{name, address}, err
}

// ParseAddress checks a HOST:PORT that can be dialled, and gives it one spelling.
func ParseAddress(text string) (string, error) {
	host, port, err := net.SplitHostPort(strings.TrimSpace(text))
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil || number == 0 || len(strings.ToLower(host)) > 253 || strings.ContainsFunc(host, invalidInHost) {
		return "", fmt.Errorf("%q is not a peer address: write HOST:PORT, such as 10.0.0.1:61700", text)
	}
	ip, err := netip.ParseAddr(host)
	if host == "" || err == nil && ip.IsUnspecified() {
		return "", fmt.Errorf("other nodes cannot dial %q: give the node's own host name or IP address", text)
	}
	if host = strings.ToLower(host); err == nil {
		host = ip.String()
	}
	return net.JoinHostPort(host, strconv.FormatUint(number, 10)), nil
}

// invalidInHost is true for the separators of URLs and lists, for what cannot be seen, and for invalid UTF-8.
func invalidInHost(r rune) bool {
	return strings.ContainsRune("/@=, ", r) || !unicode.IsPrint(r) || r == utf8.RuneError
}

// List is the nodes that a node was told of at its start, in order of name.
type List []NodeAddress

var spacedEquals = regexp.MustCompile(`\s*=\s*`)

// ParseList reads NAME=HOST:PORT entries that are separated by commas or white space.
func ParseList(text string) (List, error) {
	var list List
	for field := range strings.FieldsFuncSeq(spacedEquals.ReplaceAllString(text, "="), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		node, err := ParseNodeAddress(field)
		if err != nil {
			return nil, err
		}
		if i := slices.IndexFunc(list, func(other NodeAddress) bool { return other.Name == node.Name || other.Address == node.Address }); i >= 0 {
			return nil, fmt.Errorf("%s and %s clash: each node needs a name and an address of its own", list[i], node)
		}
		if list = append(list, node); len(list) > MaxMembers {
			return nil, fmt.Errorf("a cluster has at most %d nodes: three or five is usual", MaxMembers)
		}
	}
	return list.Sorted(), nil
}

// Sorted puts the list in order, in place.
func (l List) Sorted() List {
	slices.SortFunc(l, func(a, b NodeAddress) int { return cmp.Compare(a.Name, b.Name) })
	return l
}

// Find returns the entry with the given name.
func (l List) Find(name string) (NodeAddress, bool) {
	for _, node := range l {
		if node.Name == name {
			return node, true
		}
	}
	return NodeAddress{}, false
}

func (l List) String() string {
	texts := make([]string, len(l))
	for i, node := range l {
		texts[i] = node.String()
	}
	return strings.Join(texts, ",")
}

package config

import (
	"regexp"
	"strconv"
	"strings"
)

// urlWithPassword matches, to the end of an argument, a URL that may hold a password: one with an "@", with
// an option for a password, or with something other than a port after its host.
var urlWithPassword = regexp.MustCompile(`(?is)\b(tcp|ssl|nio|auto|stomp|amqps?|mqtt|wss?|https?)://(.*(@|pass|pwd)|[^:\[/?,]*:\d*[^\d/?,)]).*`)

// HidePasswords looks in args for URLs that may hold a password, and masks those URLs in text.
// It is for errors, which quote an argument that was given in the wrong place.
func HidePasswords(text string, args ...string) string {
	for _, arg := range args {
		if url := urlWithPassword.FindString(arg); url != "" {
			quoted := strconv.Quote(url)
			scheme, _, _ := strings.Cut(url, "://")
			text = strings.NewReplacer(quoted[1:len(quoted)-1], scheme+"://***", url, scheme+"://***").Replace(text)
		}
	}
	return text
}

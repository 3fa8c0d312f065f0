package main

import (
	"regexp"
	"strconv"
	"strings"
)

// urlWithPassword matches, to the end of an argument, a URL that may hold a password: one with an "@", with
// an option for a password, or with something other than a port after its host.
var urlWithPassword = regexp.MustCompile(`(?is)\b(tcp|ssl|nio|https?)://(.*(@|pass|pwd)|[^:\[/?,]*:\d*[^\d/?,)]).*`)

// hidePasswords takes such URLs out of an error's text. An error about a misplaced argument quotes it.
func hidePasswords(text string, args []string) string {
	for _, arg := range args {
		if url := urlWithPassword.FindString(arg); url != "" {
			quoted := strconv.Quote(url)
			scheme, _, _ := strings.Cut(url, "://")
			text = strings.NewReplacer(quoted[1:len(quoted)-1], scheme+"://***", url, scheme+"://***").Replace(text)
		}
	}
	return text
}

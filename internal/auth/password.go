package auth

import (
	"errors"
	"fmt"
	"regexp"

	"golang.org/x/crypto/bcrypt"
)

const (
	// MaxPasswordBytes is all that bcrypt reads of a password.
	MaxPasswordBytes = 72
	// maxCost is the highest bcrypt cost allowed. Such a hash takes about a second, and a login must end within
	// ten.
	maxCost = 14
)

// Hash returns the bcrypt hash of a password, with a new salt.
func Hash(password string) (string, error) {
	if password == "" {
		return "", errors.New("the password is empty")
	}
	if len(password) > MaxPasswordBytes {
		return "", fmt.Errorf("the password has %d bytes, and the limit is %d", len(password), MaxPasswordBytes)
	}
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
	return string(hash), err
}

var hashForm = regexp.MustCompile(`^\$2[aby]\$\d\d\$[./A-Za-z0-9]{53}$`)

// CheckHash says why a hash cannot be used. The error never quotes it, since it may be a password.
func CheckHash(hash string) error {
	cost, err := bcrypt.Cost([]byte(hash))
	if err != nil || !hashForm.MatchString(hash) {
		return errors.New(`this is not a bcrypt hash, which has 60 characters and starts with $2: make one with "keelmq hash-password"`)
	}
	if cost > maxCost {
		return fmt.Errorf("a hash of cost %d would take too long to check: the most is %d", cost, maxCost)
	}
	return nil
}

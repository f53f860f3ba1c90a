package draft

import (
	"regexp"
	"strings"
)

var (
	wordStart = regexp.MustCompile(`(\p{Ll}|\d)(\p{Lu})|(\p{Lu})(\p{Lu}\p{Ll})`)
	notInWord = regexp.MustCompile(`[^\pL\d]+`)
)

// words gives passwordHash, "Password Hash" and password_hash alike as the last.
func words(name string) string {
	return strings.Trim(notInWord.ReplaceAllString(strings.ToLower(wordStart.ReplaceAllString(name, "${1}${3}_${2}${4}")), "_"), "_")
}

func anyWord(choices string) *regexp.Regexp {
	return regexp.MustCompile(`(^|_)(` + choices + `)(s|es)?\d*(_|$)`)
}

var privateKinds = []struct {
	names *regexp.Regexp
	what  string
}{
	{anyWord(`\w*password\w*|passwd|pwd|pass_?(phrase|code|hash)|pin|salt|digest|hash|hashed|encrypted|ciphertext`), "a password or its hash"},
	{anyWord(`\w*token|secret|credential|(api|access|auth|private|secret|session|signing|license|encryption)_?key|` +
		`otp|totp|mfa|jwt|nonce|session_(id|data|state)|(recovery|backup|verification|confirmation|reset|invite)_code`), "a token or a secret"},
	{anyWord(`\w*email|e_mail|mail`), "an e-mail address"},
	{anyWord(`phone|telephone|mobile|ssn|social_security|passport|(tax|national)_(id|number)|dob|birth|birthday|birthdate|` +
		`ip|ipaddress|salary|(home|billing|shipping|street)_address`), "personal data"},
	{anyWord(`iban|cvv|cvc|(card|account|routing)_number|credit_card|bank_account|stripe`), "payment data"},
	{anyWord(`cost_price|internal|private`), "something for insiders only"},
}

// Private says what private thing a name suggests, or gives "".
func Private(name string) string {
	name = words(name)
	for _, kind := range privateKinds {
		if kind.names.MatchString(name) {
			return kind.what
		}
	}
	return ""
}

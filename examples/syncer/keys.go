package main

import (
	"errors"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// keyPatterns are keys of labels and annotations. One that ends in * stands for all keys that begin like it.
type keyPatterns []string

func (k *keyPatterns) add(pattern string) error {
	example := pattern
	if prefix, open := strings.CutSuffix(pattern, "*"); open {
		example = prefix + "a"
	}
	// The API server checks an annotation's key in lower case.
	if len(validation.IsQualifiedName(strings.ToLower(example))) > 0 {
		return errors.New("it needs a key, such as example.com/team, or the start of one and a *")
	}
	*k = append(*k, pattern)
	return nil
}

func (k *keyPatterns) match(key string) bool {
	return slices.ContainsFunc(*k, func(pattern string) bool {
		prefix, open := strings.CutSuffix(pattern, "*")
		return key == pattern || open && strings.HasPrefix(key, prefix)
	})
}

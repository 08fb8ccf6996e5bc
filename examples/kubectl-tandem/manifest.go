package main

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/json"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/tandem/tandem/deploy"
)

type object interface {
	metav1.Object
	runtime.Object
}

// A manifest is objects in the order in which they are to be applied.
type manifest []object

// load reads files of deploy/, named without their ending.
func load(names ...string) (m manifest, err error) {
	for _, name := range names {
		text, err := fs.ReadFile(deploy.Files(), name+".yaml")
		if err != nil {
			return nil, err
		}
		for document := range bytes.SplitSeq(text, []byte("\n---\n")) {
			obj, _, err := scheme.Codecs.UniversalDeserializer().Decode(document, nil, nil)
			if err != nil {
				return nil, fmt.Errorf("deploy/%s.yaml: %w", name, err)
			}
			m = append(m, obj.(object))
		}
	}
	return m, nil
}

// print writes YAML documents, or one List in JSON. The same manifest always gives the same text.
func (m manifest) print(out io.Writer, asJSON bool) error {
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion("v1")
	list.SetKind("List")
	for _, obj := range m {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
		if err != nil {
			return err
		}
		delete(fields, "status")
		if _, hasEmptySpec := obj.(*corev1.Namespace); hasEmptySpec {
			delete(fields, "spec")
		}
		list.Items = append(list.Items, unstructured.Unstructured{Object: fields})
	}
	if asJSON {
		return encoder(out).Encode(list)
	}
	yaml := json.NewSerializerWithOptions(json.DefaultMetaFactory, nil, nil, json.SerializerOptions{Yaml: true})
	for _, item := range list.Items {
		fmt.Fprintln(out, "---")
		if err := yaml.Encode(&item, out); err != nil {
			return err
		}
	}
	return nil
}

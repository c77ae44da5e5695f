package chaos

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxFileSize = 64 << 10

//go:embed experiments/*.yaml
var builtIn embed.FS

// Named returns the experiments that come with TroupeMQ, without the faults that this system lacks.
func Named() []Experiment {
	files, _ := fs.Glob(builtIn, "experiments/*.yaml") // The pattern is well-formed.
	all := make([]Experiment, len(files))
	for i, name := range files {
		text, err := builtIn.ReadFile(name)
		if err == nil {
			all[i], err = parse(name, text)
		}
		if err != nil {
			panic(fmt.Sprintf("%s: %v", name, err))
		}
		all[i].Faults = slices.DeleteFunc(all[i].Faults, func(f Fault) bool { return !f.Kind.supported() })
	}
	slices.SortFunc(all, func(a, b Experiment) int { return strings.Compare(a.Name, b.Name) })
	return all
}

// Find returns the named experiment, if there is one.
func Find(name string) (Experiment, bool) {
	for _, experiment := range Named() {
		if experiment.Name == name {
			return experiment, true
		}
	}
	return Experiment{}, false
}

// Load reads and checks an experiment's YAML file. Its name is by default the file's.
func Load(path string) (Experiment, error) {
	file, err := os.Open(path)
	if err != nil {
		return Experiment{}, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxFileSize+1))
	if err != nil {
		return Experiment{}, err
	}
	experiment, err := parse(path, text)
	if err == nil {
		err = experiment.Check()
	}
	if err != nil {
		return Experiment{}, fmt.Errorf("%s: %s", path, strings.ReplaceAll(err.Error(), "\n", "\n"+path+": "))
	}
	return experiment, nil
}

var unknownField = regexp.MustCompile(`field (.*) not found in type \S+`)

func parse(path string, text []byte) (experiment Experiment, err error) {
	if len(text) > maxFileSize {
		return experiment, fmt.Errorf("the file is larger than the limit of %d KiB", maxFileSize>>10)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	decoder.KnownFields(true)
	err = decoder.Decode(&experiment)
	if wrong, ok := errors.AsType[*yaml.TypeError](err); ok {
		return experiment, errors.New(unknownField.ReplaceAllString(strings.Join(wrong.Errors, "\n"), `unknown key "$1"`))
	}
	switch {
	case errors.Is(err, io.EOF):
		return experiment, errors.New("the file is empty")
	case err != nil:
		return experiment, err
	case !errors.Is(decoder.Decode(&yaml.Node{}), io.EOF):
		return experiment, errors.New("a file holds one experiment, but this has a second document")
	}
	fill(&experiment.Name, strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)))
	return experiment, nil
}

// UnmarshalYAML names the line of an unknown kind.
func (k *Kind) UnmarshalYAML(node *yaml.Node) error { return oneOf(k, node, kindNames()) }

// UnmarshalYAML names the line of an unknown kind.
func (k *MessageKind) UnmarshalYAML(node *yaml.Node) error { return oneOf(k, node, messageKinds) }

func oneOf[T ~string](value *T, node *yaml.Node, known []T) error {
	if *value = T(node.Value); !slices.Contains(known, *value) {
		return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: %q is none of %s", node.Line, node.Value, known)}}
	}
	return nil
}

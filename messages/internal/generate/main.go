// Command generate compiles the .proto files of a folder with the plugins pinned in go.mod, so that
// regenerating needs only Go.
//
// Usage: generate PROTO_DIR OUT_DIR [PLUGIN[:OPTIONS] ...]
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	_ "github.com/asynkron/protoactor-go/actor" // Registers actor.proto, which defines PID.
	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/pluginpb"
)

func main() {
	if len(os.Args) < 4 {
		log.Fatal("usage: generate PROTO_DIR OUT_DIR PLUGIN[:OPTIONS]...")
	}
	request, err := compile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	for _, plugin := range os.Args[3:] {
		if err := run(plugin, request, os.Args[2]); err != nil {
			log.Fatalf("%s: %v", plugin, err)
		}
	}
}

func compile(dir string) (*pluginpb.CodeGeneratorRequest, error) {
	names, err := fs.Glob(os.DirFS(dir), "*.proto")
	if err != nil {
		return nil, err
	}
	linked := protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
		file, err := protoregistry.GlobalFiles.FindFileByPath(path)
		return protocompile.SearchResult{Desc: file}, err
	})
	compiler := protocompile.Compiler{
		Resolver:       protocompile.CompositeResolver{&protocompile.SourceResolver{ImportPaths: []string{dir}}, linked},
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	files, err := compiler.Compile(context.Background(), names...)
	if err != nil {
		return nil, err
	}
	// A program cannot link two files of one name, and ours have common ones.
	qualify := func(name string) string {
		if file := files.FindFileByPath(name); file != nil {
			return "troupemq/" + string(file.Package()) + "/" + name
		}
		return name
	}
	request := &pluginpb.CodeGeneratorRequest{}
	seen := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] {
			return
		}
		seen[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
		descriptor := protodesc.ToFileDescriptorProto(file)
		descriptor.Name = new(qualify(file.Path()))
		for i, dependency := range descriptor.Dependency {
			descriptor.Dependency[i] = qualify(dependency)
		}
		request.ProtoFile = append(request.ProtoFile, descriptor)
	}
	for _, file := range files {
		add(file)
		request.FileToGenerate = append(request.FileToGenerate, qualify(file.Path()))
	}
	return request, nil
}

func run(plugin string, request *pluginpb.CodeGeneratorRequest, dir string) error {
	name, options, _ := strings.Cut(plugin, ":")
	request.Parameter = proto.String("paths=source_relative,Mactor.proto=github.com/asynkron/protoactor-go/actor," + options)
	input, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	command := exec.CommandContext(context.Background(), "go", "tool", "protoc-gen-"+name)
	command.Stdin, command.Stderr = bytes.NewReader(input), os.Stderr
	output, err := command.Output()
	if err != nil {
		return err
	}
	var response pluginpb.CodeGeneratorResponse
	if err := proto.Unmarshal(output, &response); err != nil {
		return fmt.Errorf("read the plugin's answer: %w", err)
	}
	if response.Error != nil {
		return errors.New(response.GetError())
	}
	for _, file := range response.File {
		if err := os.WriteFile(filepath.Join(dir, filepath.Base(file.GetName())), []byte(file.GetContent()), 0o644); err != nil {
			return err
		}
	}
	return nil
}

package state

import (
	"slices"

	"github.com/troupemq/troupe/messages"
)

func (s *State) changeCatalog(change *messages.CatalogChange) {
	old := s.Catalog
	var deleted []string
	if len(change.DeletedTopics) > 0 {
		for _, topic := range old.Topics {
			if slices.Contains(change.DeletedTopics, topic.Uid) {
				deleted = append(deleted, topic.Name)
			}
		}
	}
	s.Catalog = &messages.Catalog{
		Version:       change.Version,
		Layout:        old.Layout,
		Topics:        messages.Put(messages.Remove(old.Topics, deleted...), change.Topics...),
		Groups:        messages.Put(messages.Remove(old.Groups, change.DeletedGroups...), change.Groups...),
		Users:         messages.Put(messages.Remove(old.Users, change.DeletedUsers...), change.Users...),
		DeletedTopics: append(slices.Clip(old.DeletedTopics), change.DeletedTopics...),
	}
	if change.Layout != nil {
		s.Catalog.Layout = change.Layout
	}
	for _, name := range deleted {
		s.dropTopic(name)
	}
	for _, topic := range change.Topics {
		s.putTopic(topic)
	}
	for _, settings := range change.Groups {
		s.settingsChanged(settings.Name)
	}
	for _, name := range change.DeletedGroups {
		s.settingsChanged(name)
	}
	s.observer.CatalogChanged()
}

// ChangeTo returns the change that makes this state's catalog a copy of a newer one.
func (s *State) ChangeTo(newer *messages.Catalog) *messages.CatalogChange {
	old := s.Catalog
	change := &messages.CatalogChange{Version: newer.Version}
	if !old.Layout.EqualVT(newer.Layout) {
		change.Layout = newer.Layout
	}
	for _, topic := range newer.Topics {
		if !messages.Find(old.Topics, topic.Name).EqualVT(topic) {
			change.Topics = append(change.Topics, topic)
		}
	}
	for _, settings := range newer.Groups {
		if !messages.Find(old.Groups, settings.Name).EqualVT(settings) {
			change.Groups = append(change.Groups, settings)
		}
	}
	for _, settings := range old.Groups {
		if messages.Find(newer.Groups, settings.Name) == nil {
			change.DeletedGroups = append(change.DeletedGroups, settings.Name)
		}
	}
	for _, user := range newer.Users {
		if !messages.Find(old.Users, user.Name).EqualVT(user) {
			change.Users = append(change.Users, user)
		}
	}
	for _, user := range old.Users {
		if messages.Find(newer.Users, user.Name) == nil {
			change.DeletedUsers = append(change.DeletedUsers, user.Name)
		}
	}
	known := make(map[uint64]bool, len(old.DeletedTopics))
	for _, uid := range old.DeletedTopics {
		known[uid] = true
	}
	for _, uid := range newer.DeletedTopics {
		if !known[uid] {
			change.DeletedTopics = append(change.DeletedTopics, uid)
		}
	}
	return change
}

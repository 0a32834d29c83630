"""The rules of scenes word for word, at any cost, to check the model against."""

from collections import Counter, defaultdict
from itertools import groupby


class PlainRoom:
    """A slot is a container, or with many, an item."""

    def __init__(self, rules):
        self.is_open, self.is_many = rules.containers == "open", rules.capacity == "many"
        self.closed, self.viewers, self.inside, self.truth = False, set(), set(), {}
        self.seen, self.holds = defaultdict(dict), defaultdict(dict)
        self.sure, self.spying = defaultdict(set), defaultdict(set)
        self.witnesses, self.counts = {}, Counter()
        self.last_audience, self.entered = {}, {}
        self.news, self.told, self.step = [], set(), 0

    def count(self, name, slot, viewers):
        self.counts.update((slot, viewer, name) for viewer in viewers)

    def see(self, who, slot, before, audience):
        if who in self.seen[slot] and who not in self.sure[slot]:
            self.count("knowledge_regained", slot, audience)
            if self.seen[slot][who] != before:
                self.count("belief_corrected", slot, audience)
        self.seen[slot][who] = self.holds[slot][who] = self.truth[slot]
        self.sure[slot].add(who)

    def lose_sight(self, people, slot):
        lost = self.sure[slot] & people
        self.sure[slot] -= lost
        for who in lost:
            self.witnesses[slot, who] = set(self.sure[slot])
            self.count("knowledge_lost", slot, self.viewers)

    def change(self, slot, content, event):
        spies = set(event.get("spied_by", ()))
        audience = self.inside - spies - set(event.get("missed_by", ()))
        self.lose_sight(self.inside - audience, slot)
        before, self.truth[slot] = self.truth.get(slot), content
        for who, held in self.seen[slot].items():
            if who not in audience and held == before != content:
                self.count("belief_falsified", slot, audience)
        for who in audience:
            self.see(who, slot, before, audience)
            self.last_audience[slot, who] = audience, self.step
        self.holds[slot] |= dict.fromkeys(spies, content)
        self.spying[slot] = set(spies)
        self.news.append((slot, content, event, audience, spies))

    def apply(self, event):
        who, kind, item = event.get("actor"), event["type"], event.get("item")
        self.step += 1
        if kind == "enter":
            self.viewers.add(who)
            self.inside.add(who)
            self.entered[who] = self.step
            for slot in self.told - self.truth.keys() if self.is_open else ():
                self.holds[slot].pop(who, None)
                self.news.append((slot, None, event, set(self.inside), set()))
            for slot, content in self.truth.items() if self.is_open else ():
                self.see(who, slot, content, self.inside)
                self.spying[slot].discard(who)
                spies = self.spying[slot] & self.inside
                self.news.append((slot, content, event, set(self.sure[slot]), spies))
        elif kind == "leave":
            self.inside.remove(who)
            for slot in self.truth:
                self.lose_sight({who}, slot)
        elif kind == "tell":
            slot, content = (item, event["container"])[:: 1 if self.is_many else -1]
            spies = set(event.get("spied_by", ())) - {who}
            hearers = set(event["heard_by"]) - spies - {who, *event.get("missed_by", ())}
            for believer in (hearers | spies) - set(event["doubted_by"]):
                self.holds[slot][believer] = content
                self.spying[slot].discard(believer)
            self.told.add(slot)
            self.news.append((slot, content, event, hearers, spies))
        elif kind == "close":
            self.closed = True
        elif self.is_many and kind == "remove":
            for each in [each for each, at in self.truth.items() if at == event["container"]]:
                self.change(each, None, event)
        elif self.is_many:
            self.change(item, event.get("to") or event["container"], event)
        elif kind == "move":
            self.change(event["from"], None, event)
            self.change(event["to"], item, event)
        else:
            self.change(event["container"], item, event)

    def label(self, slot, viewer, subject):
        sure, holds, truth = self.sure[slot], self.holds[slot], self.truth[slot]
        knows = viewer in sure and holds[viewer] == truth
        knows |= viewer in self.spying[slot] & self.inside
        if viewer == subject and knows:
            return "KNOWS_X"
        if viewer == subject:
            return "BELIEVES_X" if viewer in holds else "UNKNOWN"
        if subject in sure:
            audience, step = self.last_audience.get((slot, viewer), ((), 0))
            can_tell = self.is_open or (subject in audience and step > self.entered[subject])
            return "KNOWS_TRUTH" if can_tell else "UNKNOWN"
        if knows and viewer in self.witnesses.get((slot, subject), ()):
            return "BELIEVES_TRUTH" if self.seen[slot][subject] == truth else "BELIEVES_FALSE"
        return "UNKNOWN"

    def belief(self, chain, slot):
        """The content that a chain believes, and the event behind that."""
        first, *rest = [name for name, _ in groupby(chain)]
        for about, content, event, audience, spies in reversed(self.news):
            if event["type"] == "tell":
                believes = first in audience | spies and first not in event["doubted_by"]
                reaches = believes and rest in ([], [event["actor"]])
                reaches |= first == event["actor"] and len(rest) == 1 and rest[0] in audience
            else:
                reaches = first in audience | spies and audience.issuperset(rest)
                reaches &= event["type"] != "enter" or event["actor"] in chain
            if reaches and about == slot:
                return content, event["id"]
        return None, None

# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Runs a pattern that no linear engine can, such as one with look-around, within a count of steps.

The libraries limit only how often they backtrack, and a look-ahead can scan the whole text between
two of those times. Here every character that is looked at is a step. Steps are counted instead of
seconds so that a text gets the same verdict on any machine, however busy.

A program is a list of instructions, each an operation and up to four numbers. Jumps are relative,
and a direction is 1, or -1 inside a look-behind. The program is trusted: its jumps, sets and slots
must be in range, and it and each look-around in it must end with MATCH.
"""

cimport cython
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from libc.stdint cimport int64_t


cpdef enum Op:
    RUN  # set, least, most, direction: takes as many characters of the set as it can
    SPLIT  # first jump, second jump: the second is tried if the first fails
    JUMP  # jump
    SAVE  # slot: keeps the position there
    CLEAR  # slot
    PROGRESS  # slot: fails if the position is still the one kept there
    REPEAT  # slot, direction: the text between that slot's position and the next slot's
    LOOK  # jump past its own program, whether that must match
    START
    END
    BOUNDARY  # whether a word must begin or end here
    MATCH

cdef enum:
    EXHAUSTED = 2  # a run returns this, True or False
    MOST_FRAMES = 4_194_304
    STEPS_PER_CALL = 8  # into Python, for a character beyond ASCII

cdef struct Instruction:
    int op, a, b, c, d

# A choice to come back to. After a RUN, each position from `at` to `last` is one. With a negative
# `to`, it instead holds the value that the slot `-1 - to` gets back.
cdef struct Frame:
    int to, at, last


@cython.final
cdef class Program:
    """`sets` has a test of one character for each set. Threads may share a program."""

    cdef Instruction* code
    cdef bytes ascii
    cdef list sets
    cdef int slots

    def __cinit__(self, list instructions not None, list sets not None, int slots):
        self.sets, self.slots = sets, slots
        self.ascii = bytes([bool(holds(chr(code))) for holds in sets for code in range(128)])
        self.code = <Instruction*>PyMem_Malloc(len(instructions) * sizeof(Instruction))
        if self.code == NULL:
            raise MemoryError
        for index, instruction in enumerate(instructions):
            op, a, b, c, d = (*instruction, 0, 0, 0, 0)[:5]
            self.code[<int>index] = Instruction(op, a, b, c, d)

    def __dealloc__(self):
        PyMem_Free(self.code)

    def search(self, str text not None, int64_t steps):
        """Whether it matches anywhere in the text, or None if the steps did not suffice."""
        if len(text) >= 2**30:
            return None
        cdef Search search = Search(self, text, steps)
        cdef int start, found
        for start in range(1 if self.code[0].op == START else len(text) + 1):
            if found := search.run(0, start):
                return None if found == EXHAUSTED else True
        return False


@cython.final
cdef class Search:
    cdef Program program
    cdef str text
    cdef int64_t steps
    cdef int* slots
    cdef Frame* frames
    cdef int size, top, capacity

    def __cinit__(self, Program program not None, str text not None, int64_t steps):
        self.program, self.text, self.size, self.steps = program, text, len(text), steps
        self.slots = <int*>PyMem_Malloc(program.slots * sizeof(int))
        if self.slots == NULL:
            raise MemoryError
        cdef int slot
        for slot in range(program.slots):
            self.slots[slot] = -1

    def __dealloc__(self):
        PyMem_Free(self.slots)
        PyMem_Free(self.frames)

    cdef int run(self, int to, int at) except -1:
        """After a match, the frames that it pushed are still there."""
        cdef int base = self.top, fits, count
        cdef Instruction* one
        cdef Frame* frame
        while True:
            self.steps -= 1
            if self.steps < 0 or self.top >= MOST_FRAMES:
                return EXHAUSTED
            one, fits, to = &self.program.code[to], True, to + 1
            if one.op == RUN:
                count = self.count(one, at)
                if count > one.b:
                    self.push(to, at + (count - 1) * one.d, at + one.b * one.d)
                fits, at = count >= one.b, at + count * one.d
            elif one.op == SPLIT:
                self.push(to - 1 + one.b, at, at)
                to += one.a - 1
            elif one.op == JUMP:
                to += one.a - 1
            elif one.op == SAVE or one.op == CLEAR:
                self.push(-1 - one.a, self.slots[one.a], 0)
                self.slots[one.a] = at if one.op == SAVE else -1
            elif one.op == PROGRESS:
                fits = self.slots[one.a] != at
            elif one.op == REPEAT:
                at = self.repeat(self.slots[one.a], self.slots[one.a + 1], at, one.b)
                fits = at >= 0
            elif one.op == LOOK:
                if (fits := self.look(to, at)) == EXHAUSTED:
                    return EXHAUSTED
                fits, to = fits == one.b, to - 1 + one.a
            elif one.op == BOUNDARY:
                fits = (self.is_word(at - 1) != self.is_word(at)) == one.a
            elif one.op == MATCH:
                return True
            else:
                fits = at == (0 if one.op == START else self.size)
            while not fits:
                if self.top == base:
                    return False
                frame = &self.frames[self.top - 1]
                if frame.to < 0:
                    self.slots[-1 - frame.to] = frame.at
                else:
                    fits, to, at = True, frame.to, frame.at
                if frame.to < 0 or frame.at == frame.last:
                    self.top -= 1
                else:
                    frame.at += 1 if frame.at < frame.last else -1

    cdef int look(self, int to, int at) except -1:
        """A look-around matches in one way only, so its choices go, and its captures stay."""
        cdef int kept = self.top, index
        cdef int found = self.run(to, at)
        self.steps -= self.top - kept
        for index in range(kept, self.top):
            if self.frames[index].to < 0:
                self.frames[kept], kept = self.frames[index], kept + 1
        self.top = kept
        return found

    cdef int count(self, Instruction* one, int at) except -1:
        """How many characters a RUN can take."""
        cdef const char* members = <const char*>self.program.ascii + 128 * one.a
        cdef int most = min(one.c, self.size - at if one.d > 0 else at), count = 0
        cdef Py_UCS4 letter
        at -= one.d < 0
        while count < most:
            letter = self.text[at + count * one.d]
            if letter < 128:
                if not members[<int>letter]:
                    break
            else:
                self.steps -= STEPS_PER_CALL
                if not self.program.sets[one.a](letter):
                    break
            count += 1
        self.steps -= count
        return count

    cdef int repeat(self, int start, int stop, int at, int direction) except -2:
        """The position past a copy of a group's text, or -1. A group that is unset is empty."""
        if start < 0 or stop < 0:
            return at
        cdef int size = stop - start, first = at if direction > 0 else at - size, index
        if first < 0 or first + size > self.size:
            return -1
        for index in range(size):
            self.steps -= 1
            if self.text[start + index] != self.text[first + index]:
                return -1
        return at + size * direction

    cdef int is_word(self, int at) except -1:
        if not 0 <= at < self.size:
            return False
        cdef Py_UCS4 letter = self.text[at]
        return letter < 128 and (letter.isalnum() or letter == "_")

    cdef inline int push(self, int to, int at, int last) except -1:
        cdef void* frames
        if self.top == self.capacity:
            frames = PyMem_Realloc(self.frames, (2 * self.top + 32) * sizeof(Frame))
            if frames == NULL:
                raise MemoryError
            self.frames, self.capacity = <Frame*>frames, 2 * self.top + 32
        self.frames[self.top] = Frame(to, at, last)
        self.top += 1
        return 0

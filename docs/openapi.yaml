openapi: 3.1.0
info:
  title: hutch
  version: "1"
  license: { name: MIT, identifier: MIT }
  description: |
    Runs untrusted Python. Whatever the guest does is a result, with status 200; any other status means that
    there is no verdict on the program. In a request, null is the same as leaving a field out.
    Responses may gain fields, and statuses, layers, kinds, error types and events may gain values.
servers:
  - url: http://127.0.0.1:8080
security:
  - key: []

paths:
  /v1/run:
    post:
      operationId: run
      summary: Run a program, as `python main.py` would
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Run" }
            example: { code: print(6 * 7), timeout: 2, memory: 256m }
      responses:
        "200": { $ref: "#/components/responses/Result" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/call:
    post:
      operationId: call
      summary: Load a program and call one of its functions
      description: What it returns is the result's `value`.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Call" }
            example: { code: "def add(a, b): return a + b", function: add, args: [1, 2] }
      responses:
        "200": { $ref: "#/components/responses/Result" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/exec:
    post:
      operationId: exec
      summary: Run a command in a sandbox of its own
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Exec" }
            example: { command: ls -l | wc -l }
      responses:
        "200": { $ref: "#/components/responses/Result" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/grade:
    post:
      operationId: grade
      summary: Run a task, and grade it against its cases or tests
      description: docs/grading.md describes a task. A broken checker or interactor is a fault.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Task" }
            example: { code: "def add(a, b): return a + b", tests: "assert add(1, 2) == 3" }
      responses:
        "200":
          description: The result.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Grade" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/runs/{id}/cancel:
    parameters:
      - $ref: "#/components/parameters/RunId"
    post:
      operationId: cancel
      summary: End a streamed run, call, snippet or command
      description: Its stream ends with a result whose status is `cancelled`. A snippet's session ends with it, and a command's goes on.
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "415": { $ref: "#/components/responses/MediaType" }

  /v1/runs/{id}/tool-reply:
    parameters:
      - $ref: "#/components/parameters/RunId"
    post:
      operationId: replyToTool
      summary: Answer a `tool_call` event
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/ToolReply" }
            example: { value: 42 }
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }

  /v1/sessions:
    post:
      operationId: openSession
      summary: Start a session
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Session" }
            example: { files: { notes.txt: hello }, idle_timeout: 5m }
      responses:
        "201":
          description: The session is ready.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Id" }
          links:
            runSnippet: { operationId: runSnippet, parameters: { id: "$response.body#/id" } }
            interruptSession: { operationId: interruptSession, parameters: { id: "$response.body#/id" } }
            listFiles: { operationId: listFiles, parameters: { id: "$response.body#/id" } }
            writeFile: { operationId: writeFile, parameters: { id: "$response.body#/id" } }
            readFile: { operationId: readFile, parameters: { id: "$response.body#/id" } }
            appendToFile: { operationId: appendToFile, parameters: { id: "$response.body#/id" } }
            remove: { operationId: remove, parameters: { id: "$response.body#/id" } }
            stat: { operationId: stat, parameters: { id: "$response.body#/id" } }
            listFolder: { operationId: listFolder, parameters: { id: "$response.body#/id" } }
            makeFolder: { operationId: makeFolder, parameters: { id: "$response.body#/id" } }
            rename: { operationId: rename, parameters: { id: "$response.body#/id" } }
            runCommand: { operationId: runCommand, parameters: { id: "$response.body#/id" } }
            startProcess: { operationId: startProcess, parameters: { id: "$response.body#/id" } }
            listProcesses: { operationId: listProcesses, parameters: { id: "$response.body#/id" } }
            connect: { operationId: connect, parameters: { id: "$response.body#/id" } }
            makeCheckpoint: { operationId: makeCheckpoint, parameters: { id: "$response.body#/id" } }
            forkSession: { operationId: forkSession, parameters: { id: "$response.body#/id" } }
            closeSession: { operationId: closeSession, parameters: { id: "$response.body#/id" } }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    delete:
      operationId: closeSession
      summary: End a session, and all that is running in it
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }

  /v1/sessions/{id}/run:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: runSnippet
      summary: Run a snippet
      description: Its last expression is the result's `value`. A client that disconnects while it runs ends the session.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Snippet" }
            example: { code: 6 * 7 }
      responses:
        "200": { $ref: "#/components/responses/Result" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/interrupt:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: interruptSession
      summary: Raise KeyboardInterrupt in the running snippet, if there is one
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "415": { $ref: "#/components/responses/MediaType" }

  /v1/sessions/{id}/checkpoints:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: makeCheckpoint
      summary: Save the session's interpreter and writable files
      description: The checkpoint belongs to this key. It lasts until it is deleted, or has gone unused for the session's `lifetime`.
      responses:
        "201":
          description: It is saved.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Id" }
          links:
            deleteCheckpoint: { operationId: deleteCheckpoint, parameters: { id: "$response.body#/id" } }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/rollback:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: rollBack
      summary: Go back to a checkpoint, and kill the session's other processes
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [checkpoint]
              additionalProperties: false
              properties:
                checkpoint: { type: string }
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/fork:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: forkSession
      summary: Start an independent copy of the session
      description: It has this session's limits, `collect` and tools, and then those in the body. That takes no `checkpoint`.
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Session" }
            example: { reseed: true }
      responses:
        "201":
          description: The new session is ready.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Id" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/checkpoints/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { $ref: "#/components/schemas/Token" } }
    delete:
      operationId: deleteCheckpoint
      summary: Free a checkpoint
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/exec:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: runCommand
      summary: Run a command, and wait for it
      description: Several may run at once. A limit, a cancel, or a client that disconnects ends only the command.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/SessionCommand" }
            example: { command: [git, status], timeout: 5 }
      responses:
        "200": { $ref: "#/components/responses/Result" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/processes:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: startProcess
      summary: Start a command in the background
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Start" }
            example: { command: cat }
      responses:
        "201":
          description: It has started.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Process" }
          links:
            getProcess:
              operationId: getProcess
              parameters: { id: $request.path.id, pid: "$response.body#/pid" }
            readProcess:
              operationId: readProcess
              parameters: { id: $request.path.id, pid: "$response.body#/pid" }
            writeProcess:
              operationId: writeProcess
              parameters: { id: $request.path.id, pid: "$response.body#/pid" }
            signalProcess:
              operationId: signalProcess
              parameters: { id: $request.path.id, pid: "$response.body#/pid" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }
    get:
      operationId: listProcesses
      summary: List the background processes, oldest first
      responses:
        "200":
          description: Those that run, and the latest that have ended.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/ProcessList" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/processes/{pid}:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/Pid"
    get:
      operationId: getProcess
      summary: Describe a background process
      description: With `wait`, it first waits that long for the process to end.
      parameters:
        - $ref: "#/components/parameters/Wait"
      responses:
        "200":
          description: The process.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Process" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/processes/{pid}/read:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/Pid"
    post:
      operationId: readProcess
      summary: Take a background process's new output
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Read" }
            example: { wait: 100ms }
      responses:
        "200":
          description: The output, which no later read repeats.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/ProcessOutput" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/processes/{pid}/write:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/Pid"
    post:
      operationId: writeProcess
      summary: Write to a background process's standard input
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Write" }
            example: { data: hello, end: true }
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/processes/{pid}/signal:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/Pid"
    post:
      operationId: signalProcess
      summary: Signal a background process
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Signal" }
            example: { signal: 9 }
      responses:
        "200":
          description: The process.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Process" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/processes/{pid}/resize:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/Pid"
    post:
      operationId: resizeProcess
      summary: Change the size of a background process's terminal
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Resize" }
            example: { columns: 120, rows: 40 }
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/watchers:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: watch
      summary: Start to watch a folder for changes
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Watch" }
            example: { path: "." }
      responses:
        "201":
          description: It is being watched.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Watcher" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/watchers/{watcher}/read:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/WatcherId"
    post:
      operationId: readWatcher
      summary: Take a watcher's new events
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Read" }
            example: { wait: 100ms }
      responses:
        "200":
          description: What has changed since the last read.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/FileEvents" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/watchers/{watcher}:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/WatcherId"
    delete:
      operationId: unwatch
      summary: Close a watcher
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/connections:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: connect
      summary: Open a TCP connection to a port on the guest's loopback
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Connect" }
            example: { port: 8000 }
      responses:
        "201":
          description: It is open.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Connection" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/connections/{connection}:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/Connection"
    delete:
      operationId: disconnect
      summary: Close a connection
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/connections/{connection}/read:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/Connection"
    post:
      operationId: readConnection
      summary: Take what the guest has sent on a connection
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Read" }
            example: { wait: 100ms }
      responses:
        "200":
          description: The bytes, which no later read repeats.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Received" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/connections/{connection}/write:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/Connection"
    post:
      operationId: writeConnection
      summary: Send on a connection
      requestBody:
        required: false
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Write" }
            example: { data_base64: aGk= }
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/files:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    get:
      operationId: listFiles
      summary: List the regular files beneath a folder, at any depth
      parameters:
        - name: path
          in: query
          description: The folder; by default the working folder.
          schema: { type: string, minLength: 1 }
      responses:
        "200":
          description: Their paths, relative to the folder.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/FileList" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/files/{path}:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/Path"
    get:
      operationId: readFile
      summary: Read a file, or a part of it
      parameters:
        - name: offset
          in: query
          schema: { type: integer, minimum: 0, default: 0 }
        - name: size
          in: query
          description: The most bytes to read. It may be as large as the ceiling on `disk`, or 16 MiB if that is more.
          schema: { type: integer, minimum: 0 }
      responses:
        "200":
          description: Its bytes.
          content:
            application/octet-stream:
              schema: { type: string, format: binary }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }
    put:
      operationId: writeFile
      summary: Write a file, making its folders
      parameters:
        - $ref: "#/components/parameters/Gzip"
      requestBody:
        content:
          application/octet-stream:
            schema: { type: string, format: binary }
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }
    patch:
      operationId: appendToFile
      summary: Append to a file, making it if need be
      parameters:
        - $ref: "#/components/parameters/Gzip"
      requestBody:
        content:
          application/octet-stream:
            schema: { type: string, format: binary }
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }
    delete:
      operationId: remove
      summary: Remove a file, a link or a folder
      parameters:
        - $ref: "#/components/parameters/Recursive"
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/stat:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/QueryPath"
    get:
      operationId: stat
      summary: Describe a file or a folder, following a link
      responses:
        "200":
          description: The description.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/FileInfo" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/real_path:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/QueryPath"
    get:
      operationId: realPath
      summary: Make a path absolute, and resolve its links
      responses:
        "200":
          description: The path, which need not exist.
          content:
            application/json:
              schema: { type: object, properties: { path: { type: string } } }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/folder:
    parameters:
      - $ref: "#/components/parameters/SessionId"
      - $ref: "#/components/parameters/QueryPath"
    get:
      operationId: listFolder
      summary: List all that is directly in a folder
      parameters:
        - name: depth
          in: query
          description: How many levels to list. Names are then paths relative to the folder.
          schema: { type: integer, minimum: 1, default: 1 }
      responses:
        "200":
          description: Its entries, sorted by name. Links are not followed.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/FolderList" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }
    put:
      operationId: makeFolder
      summary: Make a folder and those above it, unless they exist
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/changes:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    get:
      operationId: listChanges
      summary: List what the guest has changed in the server's overlays
      description: A server with no `--overlay` answers 400. No route applies the changes.
      parameters:
        - name: overlay
          in: query
          description: The guest path of the only overlay that is wanted.
          schema: { type: string }
        - name: include_git
          in: query
          description: Also list what is in `.git` folders.
          schema: { type: boolean, default: false }
      responses:
        "200":
          description: The files and links that differ from the host's, in no order.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/ChangeList" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sessions/{id}/rename:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    post:
      operationId: rename
      summary: Move a file or a folder
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Rename" }
            example: { path: notes.txt, to: old.txt }
      responses:
        "204": { $ref: "#/components/responses/Done" }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/Conflict" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "415": { $ref: "#/components/responses/MediaType" }
        "429": { $ref: "#/components/responses/Overloaded" }
        "500": { $ref: "#/components/responses/Fault" }
        "503": { $ref: "#/components/responses/Unavailable" }

  /v1/sandbox:
    get:
      operationId: describe
      summary: What guests run on, and the ceilings
      responses:
        "200":
          description: The description.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Description" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }

  /healthz:
    get:
      operationId: health
      summary: Whether a trial run passed in the last 30 seconds
      security: []
      responses:
        "200":
          description: It did.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Health" }
        "503":
          description: It did not, or the server is shutting down.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Health" }

  /metrics:
    get:
      operationId: metrics
      summary: Counters for Prometheus
      responses:
        "200":
          description: The text exposition format.
          content:
            text/plain:
              schema: { type: string }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }

components:
  securitySchemes:
    key:
      type: http
      scheme: bearer
      description: Each key is a tenant. It may also be sent in X-Api-Key, or as the password of Basic authentication.

  parameters:
    RunId:
      name: id
      in: path
      required: true
      description: From the stream's `start` event.
      schema: { $ref: "#/components/schemas/Token" }
    SessionId:
      name: id
      in: path
      required: true
      schema: { $ref: "#/components/schemas/Token" }
    Path:
      name: path
      in: path
      required: true
      description: Absolute, or relative to the working folder. Slashes may be sent as they are, or as %2F.
      schema: { type: string, minLength: 1 }
      example: notes.txt
    QueryPath:
      name: path
      in: query
      required: true
      description: Absolute, or relative to the working folder.
      schema: { type: string, minLength: 1 }
      example: /tmp
    Recursive:
      name: recursive
      in: query
      description: Also remove a folder that is not empty.
      schema: { type: boolean, default: false }
    Wait:
      name: wait
      in: query
      description: Seconds, or text such as `500ms`; at most a minute.
      schema: { type: string, minLength: 1 }
      example: 100ms
    WatcherId:
      name: watcher
      in: path
      required: true
      schema: { type: integer, minimum: 1 }
    Gzip:
      name: gzip
      in: query
      description: The body is gzip, and the guest unpacks it.
      schema: { type: boolean }
    Pid:
      name: pid
      in: path
      required: true
      schema: { type: integer, minimum: 1 }
    Connection:
      name: connection
      in: path
      required: true
      schema: { type: integer, minimum: 1 }

  responses:
    Done:
      description: Done.
    Result:
      description: |
        The result. With `stream`, server-sent events instead, each with one line of JSON as its data:

        | Event | Data |
        |---|---|
        | `start` | `id`; always the first |
        | `stdout`, `stderr` | `text` |
        | `display` | one item of the result's `outputs` |
        | `tool_call` | `name`, `args`, `kwargs`; the guest waits for the reply |
        | `result` | the whole result, output included; the last |
        | `error` | an Error; the last, in place of `result` |
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Result" }
        text/event-stream: {}
    BadRequest:
      description: A field is unknown, wrong, or over its ceiling.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    Unauthorized:
      description: The key is missing or wrong.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    Forbidden:
      description: The request came from a web page.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    NotFound:
      description: There is no such run (`not_found`), session (`session_ended`), file (`no_such_file`), process (`no_such_process`) or checkpoint (`no_such_checkpoint`).
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    Conflict:
      description: The session is busy or the run is not waiting for a tool (`conflict`), nothing listens on the port (`connection_refused`), or a checkpoint cannot be made or used (`checkpoint`).
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    TooLarge:
      description: The body is over `max_body`.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    MediaType:
      description: The server has no keys, and the request is not declared as application/json.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    Overloaded:
      description: The tenant's share of the queue, of sessions, of connections or of memory is used up.
      headers:
        Retry-After:
          description: Seconds to wait. With it, nothing has run.
          required: true
          schema: { type: integer }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    Fault:
      description: A fault in the sandbox; worth a retry.
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    Unavailable:
      description: No sandbox can start, or the server is shutting down.
      headers:
        Retry-After:
          description: Seconds to wait. With it, nothing has run.
          required: false
          schema: { type: integer }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }

  schemas:
    Run:
      type: object
      required: [code]
      additionalProperties: false
      properties:
        args: { type: [array, "null"], items: { type: string }, description: "sys.argv[1:]" }
        code: { $ref: "#/components/schemas/Code" }
        stdin: { $ref: "#/components/schemas/Stdin" }
        stdin_base64: { $ref: "#/components/schemas/Base64" }
        stream: { $ref: "#/components/schemas/Stream" }
        env: { $ref: "#/components/schemas/Env" }
        files: { $ref: "#/components/schemas/TextFiles" }
        files_base64: { $ref: "#/components/schemas/Base64Files" }
        collect: { $ref: "#/components/schemas/Collect" }
        tools: { $ref: "#/components/schemas/Tools" }
        timeout: { $ref: "#/components/schemas/Duration" }
        cpu_time: { $ref: "#/components/schemas/Duration" }
        cpus: { $ref: "#/components/schemas/Share" }
        memory: { $ref: "#/components/schemas/Size" }
        processes: { $ref: "#/components/schemas/Count" }
        disk: { $ref: "#/components/schemas/Size" }
        output: { $ref: "#/components/schemas/Size" }
        tool_calls: { $ref: "#/components/schemas/Count" }
        tool_size: { $ref: "#/components/schemas/Size" }
        idle_timeout: { $ref: "#/components/schemas/Duration" }
        lifetime: { $ref: "#/components/schemas/Duration" }
    Call:
      type: object
      required: [code, function]
      additionalProperties: false
      properties:
        function: { type: string }
        args: { type: [array, "null"], items: {}, description: Passed on digit for digit. }
        kwargs: { type: [object, "null"] }
        code: { $ref: "#/components/schemas/Code" }
        stdin: { $ref: "#/components/schemas/Stdin" }
        stdin_base64: { $ref: "#/components/schemas/Base64" }
        stream: { $ref: "#/components/schemas/Stream" }
        env: { $ref: "#/components/schemas/Env" }
        files: { $ref: "#/components/schemas/TextFiles" }
        files_base64: { $ref: "#/components/schemas/Base64Files" }
        collect: { $ref: "#/components/schemas/Collect" }
        tools: { $ref: "#/components/schemas/Tools" }
        timeout: { $ref: "#/components/schemas/Duration" }
        cpu_time: { $ref: "#/components/schemas/Duration" }
        cpus: { $ref: "#/components/schemas/Share" }
        memory: { $ref: "#/components/schemas/Size" }
        processes: { $ref: "#/components/schemas/Count" }
        disk: { $ref: "#/components/schemas/Size" }
        output: { $ref: "#/components/schemas/Size" }
        tool_calls: { $ref: "#/components/schemas/Count" }
        tool_size: { $ref: "#/components/schemas/Size" }
        idle_timeout: { $ref: "#/components/schemas/Duration" }
        lifetime: { $ref: "#/components/schemas/Duration" }
    Task:
      type: object
      description: Other fields come back in `extra`, unless one looks like a misspelling of these.
      required: [code]
      properties:
        tests: { type: [string, "null"], description: "Source with assert statements, unittest or pytest tests." }
        module: { type: [string, "null"], description: The name that the tests import. By default `solution`. }
        function: { type: [string, "null"] }
        args: { type: [array, "null"], items: {} }
        kwargs: { type: [object, "null"] }
        cases:
          type: [array, "null"]
          minItems: 1
          items:
            type: object
            additionalProperties: false
            properties:
              stdin: { $ref: "#/components/schemas/Stdin" }
              stdin_base64: { $ref: "#/components/schemas/Base64" }
              args: { type: [array, "null"], items: {} }
              kwargs: { type: [object, "null"] }
              expected_stdout: { type: string }
              expected_value: {}
        compare: { enum: [exact, lines, tokens, null] }
        ignore_case: { type: [boolean, "null"] }
        tolerance: { type: [number, "null"], minimum: 0 }
        stop_on_failure: { type: [boolean, "null"] }
        checker: { type: [string, "null"], description: "Source that defines check(stdin, expected, output)." }
        interactor: { type: [string, "null"], description: A program that is joined to stdin and stdout. }
        code: { $ref: "#/components/schemas/Code" }
        stdin: { $ref: "#/components/schemas/Stdin" }
        stdin_base64: { $ref: "#/components/schemas/Base64" }
        env: { $ref: "#/components/schemas/Env" }
        files: { $ref: "#/components/schemas/TextFiles" }
        files_base64: { $ref: "#/components/schemas/Base64Files" }
        collect: { $ref: "#/components/schemas/Collect" }
        timeout: { $ref: "#/components/schemas/Duration" }
        cpu_time: { $ref: "#/components/schemas/Duration" }
        cpus: { $ref: "#/components/schemas/Share" }
        memory: { $ref: "#/components/schemas/Size" }
        processes: { $ref: "#/components/schemas/Count" }
        disk: { $ref: "#/components/schemas/Size" }
        output: { $ref: "#/components/schemas/Size" }
    Grade:
      allOf:
        - $ref: "#/components/schemas/Result"
        - type: object
          properties:
            passed: { type: boolean }
            score: { type: number, minimum: 0, maximum: 1 }
            cases:
              type: array
              items:
                type: object
                required: [passed, status, usage]
                properties:
                  passed: { type: boolean }
                  status: { type: string }
                  usage: { type: object }
                  score: { type: number, description: Only with a checker or an interactor. }
            tests:
              type: array
              items:
                type: object
                required: [name, passed, message]
                properties:
                  name: { type: string }
                  passed: { type: boolean }
                  message: { type: string }
            limits_hit_by: { enum: [solution, tests, null] }
            extra: { type: object }
    Session:
      type: object
      additionalProperties: false
      properties:
        checkpoint: { type: [string, "null"], description: "Start from this checkpoint, with its session's limits and `collect`. Give `tools` again." }
        reseed: { type: [boolean, "null"], description: "With a checkpoint or in a fork, give the random generators new seeds." }
        env: { $ref: "#/components/schemas/Env" }
        files: { $ref: "#/components/schemas/TextFiles" }
        files_base64: { $ref: "#/components/schemas/Base64Files" }
        collect: { $ref: "#/components/schemas/Collect" }
        tools: { $ref: "#/components/schemas/Tools" }
        timeout: { $ref: "#/components/schemas/Duration" }
        cpu_time: { $ref: "#/components/schemas/Duration" }
        cpus: { $ref: "#/components/schemas/Share" }
        memory: { $ref: "#/components/schemas/Size" }
        processes: { $ref: "#/components/schemas/Count" }
        disk: { $ref: "#/components/schemas/Size" }
        output: { $ref: "#/components/schemas/Size" }
        tool_calls: { $ref: "#/components/schemas/Count" }
        tool_size: { $ref: "#/components/schemas/Size" }
        idle_timeout: { $ref: "#/components/schemas/Duration" }
        lifetime: { $ref: "#/components/schemas/Duration" }
    Snippet:
      type: object
      required: [code]
      additionalProperties: false
      properties:
        atomic: { type: [boolean, "null"], description: Undo the snippet unless its status is ok. }
        recover: { type: [boolean, "null"], description: "Undo the snippet if it would end the session, where that is possible." }
        context: { type: [string, "null"], description: The name of a separate set of variables. }
        restart: { type: [boolean, "null"], description: First forget the context's variables. }
        cwd: { $ref: "#/components/schemas/Cwd" }
        local_env: { $ref: "#/components/schemas/Env", description: Variables for this snippet only. }
        structured: { type: [boolean, "null"], description: "Put the value, and the data of tables and charts, in `outputs`." }
        code: { $ref: "#/components/schemas/Code" }
        stdin: { $ref: "#/components/schemas/Stdin" }
        stdin_base64: { $ref: "#/components/schemas/Base64" }
        stream: { $ref: "#/components/schemas/Stream" }
        env: { $ref: "#/components/schemas/Env" }
        timeout: { $ref: "#/components/schemas/Duration" }
        cpu_time: { $ref: "#/components/schemas/Duration" }
        cpus: { $ref: "#/components/schemas/Share" }
        output: { $ref: "#/components/schemas/Size" }
        tool_calls: { $ref: "#/components/schemas/Count" }
        tool_size: { $ref: "#/components/schemas/Size" }
    Exec:
      type: object
      required: [command]
      additionalProperties: false
      properties:
        command: { $ref: "#/components/schemas/Command" }
        cwd: { $ref: "#/components/schemas/Cwd" }
        stdin: { $ref: "#/components/schemas/Stdin" }
        stdin_base64: { $ref: "#/components/schemas/Base64" }
        stream: { $ref: "#/components/schemas/Stream" }
        env: { $ref: "#/components/schemas/Env" }
        files: { $ref: "#/components/schemas/TextFiles" }
        files_base64: { $ref: "#/components/schemas/Base64Files" }
        collect: { $ref: "#/components/schemas/Collect" }
        timeout: { $ref: "#/components/schemas/Duration" }
        cpu_time: { $ref: "#/components/schemas/Duration" }
        cpus: { $ref: "#/components/schemas/Share" }
        memory: { $ref: "#/components/schemas/Size" }
        processes: { $ref: "#/components/schemas/Count" }
        disk: { $ref: "#/components/schemas/Size" }
        output: { $ref: "#/components/schemas/Size" }
        tool_calls: { $ref: "#/components/schemas/Count" }
        tool_size: { $ref: "#/components/schemas/Size" }
        idle_timeout: { $ref: "#/components/schemas/Duration" }
        lifetime: { $ref: "#/components/schemas/Duration" }
    SessionCommand:
      type: object
      required: [command]
      additionalProperties: false
      properties:
        command: { $ref: "#/components/schemas/Command" }
        cwd: { $ref: "#/components/schemas/Cwd" }
        stdin: { $ref: "#/components/schemas/Stdin" }
        stdin_base64: { $ref: "#/components/schemas/Base64" }
        stream: { $ref: "#/components/schemas/Stream" }
        env: { $ref: "#/components/schemas/Env" }
        timeout: { $ref: "#/components/schemas/Duration" }
        cpu_time: { $ref: "#/components/schemas/Duration" }
        output: { $ref: "#/components/schemas/Size" }
        keep_running:
          type: boolean
          description: What the command leaves running counts as a background process, and is not paused.
    Start:
      type: object
      required: [command]
      additionalProperties: false
      properties:
        command: { $ref: "#/components/schemas/Command" }
        cwd: { $ref: "#/components/schemas/Cwd" }
        env: { $ref: "#/components/schemas/Env" }
        output: { $ref: "#/components/schemas/Size", description: How much unread output is kept. }
        keep_output: { type: [boolean, "null"], description: "When that is full, the process waits, and nothing is dropped." }
        keep_running: { type: [boolean, "null"], description: As for a command. }
        stdin: { $ref: "#/components/schemas/Stdin" }
        stdin_base64: { $ref: "#/components/schemas/Base64" }
        terminal: { type: [boolean, "null"], description: "Give it a terminal, by default of 80 columns and 24 rows." }
        columns: { $ref: "#/components/schemas/Count" }
        rows: { $ref: "#/components/schemas/Count" }
    Resize:
      type: object
      required: [columns, rows]
      additionalProperties: false
      properties:
        columns: { $ref: "#/components/schemas/Count" }
        rows: { $ref: "#/components/schemas/Count" }
    Watch:
      type: object
      required: [path]
      additionalProperties: false
      properties:
        path: { type: string, minLength: 1 }
        recursive: { type: [boolean, "null"] }
    Watcher:
      type: object
      description: As the guest describes it. A hostile guest can send any JSON object instead.
      required: [watcher]
      properties:
        watcher: { type: integer }
    FileEvents:
      type: object
      required: [events]
      properties:
        events:
          type: array
          description: As the guest describes them.
          items:
            type: object
            required: [path, kind]
            properties:
              path: { type: string, description: Relative to the watched folder. }
              kind: { type: string, description: "created, written, removed, renamed or mode_changed." }
    Read:
      type: object
      additionalProperties: false
      properties:
        wait:
          type: [number, string, "null"]
          description: How long to wait if there is nothing to read yet. Seconds, or text such as `500ms`; at most a minute.
          minimum: 0
    Write:
      type: object
      additionalProperties: false
      properties:
        data: { type: [string, "null"], description: Text. Bytes go in `data_base64` instead. }
        data_base64: { $ref: "#/components/schemas/Base64" }
        end: { type: [boolean, "null"], description: "After the data, end the guest's input." }
    Signal:
      type: object
      required: [signal]
      additionalProperties: false
      properties:
        signal:
          type: [integer, string]
          description: Linux's number. 9 ends the process and all that it started; any other goes to its process group.
          minimum: 0
          maximum: 64
    Connect:
      type: object
      required: [port]
      additionalProperties: false
      properties:
        port: { type: [integer, string], minimum: 1, maximum: 65535 }
    Rename:
      type: object
      required: [path, to]
      additionalProperties: false
      properties:
        path: { type: string, minLength: 1 }
        to: { type: string, minLength: 1, description: A file that is there is replaced. }
    ToolReply:
      type: object
      oneOf:
        - required: [value]
        - required: [error]
      properties:
        value: { description: What the tool returned. }
        error:
          type: object
          description: What the tool raised.
          required: [type, message]
          properties:
            type: { type: string }
            message: { type: string }

    Code: { type: string, description: Python source. }
    Command:
      type: [string, array]
      description: Text for `sh`, or a program and its arguments.
      items: { type: string }
      minItems: 1
    Cwd: { type: [string, "null"], description: Where the command starts; by default the working folder. }
    Stdin: { type: [string, "null"], description: All of the input. Bytes go in `stdin_base64` instead. }
    Base64: { type: [string, "null"], contentEncoding: base64 }
    Stream: { type: [boolean, "null"], description: Answer with server-sent events. }
    Env:
      type: [object, "null"]
      additionalProperties: { type: string }
    TextFiles:
      type: [object, "null"]
      description: Relative path to text, written as UTF-8 in /workspace.
      additionalProperties: { type: [string, "null"] }
    Base64Files:
      type: [object, "null"]
      description: Relative path to bytes.
      additionalProperties: { $ref: "#/components/schemas/Base64" }
    Collect:
      type: [array, "null"]
      description: Globs of the files to return. Left out, all; empty, none.
      items: { type: string }
    Tools:
      type: [array, "null"]
      description: Names of functions that the guest may call and the client answers. Their runs need `stream`.
      items: { type: string }
    Duration:
      type: [number, string, "null"]
      description: Seconds, or text such as `500ms` or `2m`. At most the operator's.
      exclusiveMinimum: 0
    Size:
      type: [number, string, "null"]
      description: Bytes, or text such as `256m` or `1.5 GB` (powers of 1024). At most the operator's.
      exclusiveMinimum: 0
    Share:
      type: [number, string, "null"]
      description: Cores; fractions are allowed. At most the operator's.
      exclusiveMinimum: 0
    Count:
      type: [integer, string, "null"]
      description: At most the operator's.
      exclusiveMinimum: 0
    Token: { type: string, pattern: "^[0-9a-f]{32}$" }

    Result:
      type: object
      required: [status, exit_code, signal, session_ended, stdout, stderr, truncated, error, value, outputs,
                 files, usage, limits_hit, denied, sandbox]
      properties:
        status:
          type: string
          description: ok, error, crashed, timeout, cpu_limit, memory_limit, output_limit or cancelled.
        exit_code: { type: [integer, "null"] }
        signal: { type: [integer, "null"] }
        session_ended: { type: boolean, description: True if the session ended with this snippet or command. }
        rolled_back: { type: boolean, description: Whether the snippet was undone. Only there with `atomic` or `recover`. }
        stdout: { type: string, description: With invalid UTF-8 replaced. }
        stderr: { type: string }
        stdout_base64: { type: string, description: The exact bytes; only there if they are not UTF-8. }
        stderr_base64: { type: string }
        truncated: { type: boolean, description: True if any output or file was cut or left out. }
        error:
          type: [object, "null"]
          description: The uncaught exception.
          required: [type, message, traceback]
          properties:
            type: { type: string }
            message: { type: string }
            traceback: { type: string }
        value: { description: "What a call returned, or a snippet's last expression." }
        outputs:
          type: array
          description: Rich displays, each a mapping of MIME type to data.
          items: { type: object }
        files:
          type: object
          description: Files made or changed in /workspace, as path to base64.
          additionalProperties: { type: string }
        usage:
          type: object
          required: [wall_ms, cpu_ms, peak_memory_bytes]
          properties:
            wall_ms: { type: number }
            cpu_ms: { type: number }
            peak_memory_bytes: { type: integer }
        limits_hit: { type: array, items: { type: string } }
        limit_values:
          type: object
          description: The options that would raise those limits, and their values. Only there if a limit was met.
          additionalProperties: { type: string }
        denied:
          type: array
          items:
            type: object
            required: [kind, target]
            properties:
              kind: { type: string }
              target: { type: string }
        sandbox: { $ref: "#/components/schemas/Sandbox" }
    Sandbox:
      type: object
      required: [isolation, layers, python, image, image_digest]
      properties:
        isolation: { type: string }
        layers: { type: array, items: { type: string } }
        python: { type: string }
        image: { type: [string, "null"] }
        image_digest: { type: [string, "null"] }
    Description:
      type: object
      required: [sandbox, limits, concurrency, max_sessions, max_body]
      properties:
        sandbox: { $ref: "#/components/schemas/Sandbox" }
        limits:
          type: object
          description: Each limit's default, which is also its ceiling, in seconds, bytes or a count.
          additionalProperties: { type: number }
        concurrency: { type: integer }
        max_sessions: { type: integer }
        max_body: { type: integer }
    Id:
      type: object
      required: [id]
      properties:
        id: { $ref: "#/components/schemas/Token" }
    FileList:
      type: object
      required: [files]
      properties:
        files: { type: array, items: { type: string } }
    FileInfo:
      type: object
      description: As the guest describes it. A hostile guest can send any JSON object instead.
      required: [name, kind, size, mode, modified, target]
      properties:
        name: { type: string }
        kind: { type: string, description: "file, folder, link or other." }
        size: { type: integer }
        mode: { type: integer, description: The permission bits. }
        modified: { type: number, description: Seconds since 1970. }
        target: { type: [string, "null"], description: "Where it leads, if it is a link." }
        target_kind: { type: [string, "null"], description: "The kind of what is there, if anything is." }
    ChangeList:
      type: object
      required: [changes]
      properties:
        changes: { type: array, items: { $ref: "#/components/schemas/Change" } }
    Change:
      type: object
      description: The guest chose the path and the new bytes. Check the path before you write to it.
      required: [kind, overlay, path, old, new]
      properties:
        kind: { type: string, enum: [added, changed, removed] }
        overlay: { type: string, description: The overlay's path in the guest. }
        path: { type: string, description: Relative to the overlay. }
        path_base64: { type: string, description: "The exact path, if it is not UTF-8." }
        old: { $ref: "#/components/schemas/FileVersion" }
        new: { $ref: "#/components/schemas/FileVersion" }
    FileVersion:
      type: [object, "null"]
      description: Null where there is no file or link.
      required: [kind, mode, data_base64]
      properties:
        kind: { type: string, enum: [file, link] }
        mode: { type: integer }
        data_base64:
          type: [string, "null"]
          description: A file's bytes or a link's target. Null if it is unreadable or too large.
    FolderList:
      type: object
      required: [entries]
      properties:
        entries: { type: array, items: { $ref: "#/components/schemas/FileInfo" } }
    Process:
      type: object
      description: As the guest describes it. A hostile guest can send any JSON object instead.
      required: [pid, command, running, exit_code, signal, truncated]
      properties:
        pid: { type: integer }
        command: { type: string }
        running: { type: boolean }
        exit_code: { type: [integer, "null"] }
        signal: { type: [integer, "null"] }
        truncated: { type: boolean, description: True if output was dropped because it was not read in time. }
    ProcessList:
      type: object
      required: [processes]
      properties:
        processes: { type: array, items: { $ref: "#/components/schemas/Process" } }
    ProcessOutput:
      type: object
      required: [process, stdout, stderr]
      properties:
        process: { $ref: "#/components/schemas/Process" }
        stdout: { type: string, description: With invalid UTF-8 replaced. }
        stderr: { type: string }
        stdout_base64: { type: string, description: The exact bytes; only there if they are not UTF-8. }
        stderr_base64: { type: string }
    Connection:
      type: object
      description: As the guest describes it. A hostile guest can send any JSON object instead.
      required: [connection]
      properties:
        connection: { type: integer }
    Received:
      type: object
      required: [data_base64, ended]
      properties:
        data_base64: { type: string, contentEncoding: base64 }
        ended: { type: boolean, description: True if the guest will send no more. }
    Health:
      type: object
      required: [status]
      properties:
        status: { enum: [ok, failing, draining] }
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [type, message]
          properties:
            type:
              type: string
              description: >
                option, unauthorized, forbidden, not_found, no_such_file, session_ended, method_not_allowed,
                malformed, conflict, too_large, media_type, overloaded, sandbox, unavailable, draining,
                no_such_process or connection_refused.
            reason:
              type: string
              description: >
                Narrows some types. For `option`: file_exists, not_permitted, is_a_folder or not_a_folder.
                For `session_ended`: only_files_left, when the working folder can still be read.
            message: { type: string }

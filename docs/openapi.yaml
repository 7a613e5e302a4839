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

  /v1/runs/{id}/cancel:
    parameters:
      - $ref: "#/components/parameters/RunId"
    post:
      operationId: cancel
      summary: End a streamed run, call or snippet
      description: Its stream ends with a result whose status is `cancelled`. A snippet's session ends with it.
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
            closeSession: { operationId: closeSession, parameters: { id: "$response.body#/id" } }
        "400": { $ref: "#/components/responses/BadRequest" }
        "401": { $ref: "#/components/responses/Unauthorized" }
        "403": { $ref: "#/components/responses/Forbidden" }
        "404": { $ref: "#/components/responses/NotFound" }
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
      summary: End a session, and its snippet if one is running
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

  /v1/sessions/{id}/files:
    parameters:
      - $ref: "#/components/parameters/SessionId"
    get:
      operationId: listFiles
      summary: List the regular files in the workspace
      responses:
        "200":
          description: Their paths.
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
      summary: Read a file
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
      description: Relative to /workspace. Slashes may be sent as they are, or as %2F.
      schema: { type: string, minLength: 1 }
      example: notes.txt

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
      description: There is no such run (`not_found`), session (`session_ended`) or file (`no_such_file`).
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Error" }
    Conflict:
      description: The session is busy, or the run is not waiting for a tool.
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
      description: The tenant's share of the queue, of sessions or of memory is used up.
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
    Session:
      type: object
      additionalProperties: false
      properties:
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
        session_ended: { type: boolean, description: True if this snippet was the session's last. }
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
                conflict, too_large, media_type, overloaded, sandbox, unavailable or draining.
            message: { type: string }
